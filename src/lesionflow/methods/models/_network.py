"""What every model that is one network shares."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, State, Tensor
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Model, Rebalance, Scorer

if TYPE_CHECKING:
    from lesionflow.methods.networks.training import Plan, Rows

View = Annotated[str, Field(description="The view to classify")]
Epochs = Annotated[int, Field(ge=1, description="Passes over the training rows, at most")]
BatchSize = Annotated[int, Field(ge=1, description="Rows a step")]
LearningRate = Annotated[float, Field(gt=0, description="Adam's step size")]
WeightDecay = Annotated[float, Field(ge=0, description="Penalty on the weights")]
Patience = Annotated[
    int | None,
    Field(ge=1, description="Epochs without gain on held-out groups that end training"),
]
Plateau = Annotated[
    int | None, Field(ge=1, description="Epochs without gain that halve the step size")
]

_WATCHED_PARTS = 6


def hold_out(training: Training, seed: int) -> tuple[Training, Training]:
    """The rows to fit, and a sixth of the groups to stop early by."""
    fitted, held_out = training.inner_folds(_WATCHED_PARTS, seed)[0]
    return training.take(fitted), training.take(held_out)


def watched_rows(inputs: Sequence[Tensor], watched: Training, fitted: Training) -> "Rows":
    """Weighted to the mix of classes that is fitted, or rebalancing would count as error."""
    from lesionflow.methods.networks.training import Rows

    count = len(fitted.classes)
    wanted = np.bincount(fitted.labels, fitted.weights, count)[watched.labels]
    weights = wanted / np.bincount(watched.labels)[watched.labels]
    return Rows(inputs, watched.labels, weights / (weights.mean() or 1))


class Network(Model):
    threadsafe: ClassVar[bool] = False  # torch has one random generator per process

    def _stops_early(self) -> bool:
        return getattr(self, "patience", None) is not None

    def _scaling(self, batch: Batch) -> State:
        """Statistics of the training rows that `_inputs` needs."""
        return {}

    @abstractmethod
    def _inputs(self, scaling: State, batch: Batch) -> Sequence[Tensor]: ...

    @abstractmethod
    def _build(self, inputs: Sequence[Tensor], classes: int, *, to_train: bool) -> Any:
        """A torch module for inputs shaped like these."""

    @abstractmethod
    def _plan(self, network: Any) -> "Plan": ...

    def fit_rebalanced(self, training: Training, rebalance: Rebalance, seed: int) -> State:
        import torch

        from lesionflow.methods.networks.training import Rows, train

        scaling = self._scaling(training.batch)
        fitted, held = hold_out(training, seed) if self._stops_early() else (training, None)
        fitted = rebalance(fitted)
        rows = Rows(self._inputs(scaling, fitted.batch), fitted.labels, fitted.weights)
        watched = held and watched_rows(self._inputs(scaling, held.batch), held, fitted)
        torch.manual_seed(seed)
        network = self._build(rows.inputs, len(training.classes), to_train=True)
        weights = train(network, rows, watched, self._plan(network), seed, training.journal)
        return nest({"scaling": scaling, "network": weights})

    def fit(self, training: Training, seed: int) -> State:
        return self.fit_rebalanced(training, lambda same: same, seed)

    def scorer(self, state: State) -> Scorer:
        """The network's last layer must be named `output`."""
        from lesionflow.methods.networks.training import outputs, restored

        weights, built = part(state, "network"), []

        def scores(batch: Batch) -> Floats:
            inputs = self._inputs(part(state, "scaling"), batch)
            if not built:
                network = self._build(inputs, len(weights["output.bias"]), to_train=False)
                built.append(restored(network, weights))
            return outputs(built[0], inputs).astype(float)

        return scores

    def scores(self, state: State, batch: Batch) -> Floats:
        return self.scorer(state)(batch)
