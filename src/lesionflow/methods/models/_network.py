"""What the models that train networks share."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, State, Tensor
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Rebalance, Scorer, SplittingModel

if TYPE_CHECKING:
    from lesionflow.methods.networks.training import Plan, Rows

View = Annotated[str, Field(description="The view to classify")]
Epochs = Annotated[int, Field(ge=1, description="Passes over the training rows, at most")]
BatchSize = Annotated[int, Field(ge=1, description="Rows a step")]
LearningRate = Annotated[float, Field(gt=0, description="Adam's step size")]
WeightDecay = Annotated[float, Field(ge=0, description="Penalty on the weights")]
Patience = Annotated[
    int | None,
    Field(ge=1, description="Epochs without gain that end training; null holds no group out"),
]
Plateau = Annotated[
    int | None, Field(ge=1, description="Epochs without gain that halve the step size")
]


class Parts(NamedTuple):
    fitted: Training
    watched: Training | None

    @classmethod
    def of(cls, training: Training, rebalance: Rebalance, seed: int, *, stops_early: bool) -> Self:
        if not stops_early:
            return cls(rebalance(training), None)
        fitted, held_out = training.stopping_split(seed)
        return cls(rebalance(training.take(fitted)), training.take(held_out))

    def rows(self, inputs: Callable[[Batch], Sequence[Tensor]]) -> tuple["Rows", "Rows | None"]:
        """Watched rows are weighted to the fitted mix of classes, or rebalancing would be error."""
        from lesionflow.methods.networks.training import Rows

        fitted, watched = self
        rows = Rows(inputs(fitted.batch), fitted.labels, fitted.weights)
        if watched is None:
            return rows, None
        wanted = np.bincount(fitted.labels, fitted.weights, len(fitted.classes))[watched.labels]
        weights = wanted / np.bincount(watched.labels)[watched.labels]
        return rows, Rows(inputs(watched.batch), watched.labels, weights / (weights.mean() or 1))


class Viewer(NamedTuple):
    """The torch module that classifies a view, and how a batch becomes its inputs."""

    view: str
    network: Any
    inputs: Callable[[Batch], Sequence[Tensor]]


class Trained(SplittingModel):
    threadsafe: ClassVar[bool] = False  # torch has one random generator per process

    def viewer(self, state: State, example: Batch) -> Viewer | None:
        """For Grad-CAM."""
        return None


class Network(Trained):
    """A model that is one network."""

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

    def _classes(self, state: State) -> int:
        return int(state["classes"][0])

    def fit_rebalanced(self, training: Training, rebalance: Rebalance, seed: int) -> State:
        import torch

        from lesionflow.methods.networks.training import train

        scaling, classes = self._scaling(training.batch), len(training.classes)
        parts = Parts.of(training, rebalance, seed, stops_early=bool(getattr(self, "patience", 0)))
        fitted, watched = parts.rows(lambda batch: self._inputs(scaling, batch))
        torch.manual_seed(seed)
        network = self._build(fitted.inputs, classes, to_train=True)
        weights = train(network, fitted, watched, self._plan(network), seed, training.journal)
        return nest({"scaling": scaling, "network": weights}) | {"classes": np.array([classes])}

    def _restored(self, state: State, inputs: Sequence[Tensor]) -> Any:
        from lesionflow.methods.networks.training import restored

        network = self._build(inputs, self._classes(state), to_train=False)
        return restored(network, part(state, "network"))

    def norm_statistics(self, state: State, batch: Batch) -> State:
        """The entries of the state that hold batch norm's statistics, as these rows give them."""
        from lesionflow.methods.networks.training import norm_statistics

        inputs = self._inputs(part(state, "scaling"), batch)
        return nest({"network": norm_statistics(self._restored(state, inputs), inputs)})

    def scorer(self, state: State) -> Scorer:
        from lesionflow.methods.networks.training import outputs

        built: list[Any] = []

        def scores(batch: Batch) -> Floats:
            inputs = self._inputs(part(state, "scaling"), batch)
            if not built:
                built.append(self._restored(state, inputs))
            return outputs(built[0], inputs).astype(float)

        return scores


class ImageNetwork(Network):
    """A network that sees one view, and no features."""

    view: View

    def views_used(self) -> tuple[str, ...]:
        return (self.view,)

    def _inputs(self, scaling: State, batch: Batch) -> Sequence[Tensor]:
        return [batch.views[self.view]]

    def viewer(self, state: State, example: Batch) -> Viewer:
        inputs = partial(self._inputs, part(state, "scaling"))
        return Viewer(self.view, self._restored(state, inputs(example)), inputs)
