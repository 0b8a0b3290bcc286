"""A residual network and fuzzy rules, fused, under a ShuffleNet."""

from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from pydantic import Field

from lesionflow.arrays import Floats, State
from lesionflow.methods import fuzzy
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.models import _network as shared
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Rebalance, Scorer

if TYPE_CHECKING:
    from lesionflow.methods.networks.training import Plan


class FuzzyRsnet(shared.Trained):
    """A residual network embeds one view, and fuzzy rules are learned on the feature blocks.

    A ShuffleNet classifies the two fused. The networks are trained one after the other.
    """

    view: shared.View
    depth: int = Field(8, ge=2, le=8, description="The residual network's layers with weights")
    rules: int = Field(16, ge=1, le=256, description="Rules kept for each class, at most")
    dropout: float = Field(0.2, ge=0, lt=1, description="Before each network's output")
    epochs: shared.Epochs = 120
    batch_size: shared.BatchSize = 16
    learning_rate: shared.LearningRate = 0.01
    patience: shared.Patience = 10

    def views_used(self) -> tuple[str, ...]:
        return (self.view,)

    def _plan(self, name: str) -> "Plan":
        from torch.optim import Adam

        from lesionflow.methods.networks.training import Phase, Plan

        adam = partial(Adam, lr=self.learning_rate, betas=(0.99, 0.999), eps=1e-4, fused=True)
        return Plan([Phase(name, self.epochs, adam)], self.batch_size, self.patience)

    def _residual(self, channels: int, classes: int) -> Any:
        from lesionflow.methods.networks.residual import Residual

        return Residual(channels, classes, dropout=self.dropout, depth=self.depth)

    def _shufflenet(self, features: int, classes: int) -> Any:
        from lesionflow.methods.networks.shufflenet import ShuffleNet

        return ShuffleNet(features, classes, dropout=self.dropout)

    def _to_fuse(self, residual: Any, batch: Batch) -> tuple[Floats, Floats]:
        from lesionflow.methods.networks.training import outputs

        return outputs(residual.embed, [batch.views[self.view]]), batch.joined()

    def fit_rebalanced(self, training: Training, rebalance: Rebalance, seed: int) -> State:
        import torch

        from lesionflow.methods.networks.training import train

        classes, journal = len(training.classes), training.journal
        parts = shared.Parts.of(training, rebalance, seed, stops_early=bool(self.patience))
        fitted = parts.fitted
        torch.manual_seed(seed)
        residual = self._residual(fitted.batch.views[self.view].shape[1], classes)
        rows = parts.rows(lambda batch: [batch.views[self.view]])
        first = train(residual, *rows, self._plan("residual"), seed, journal.part("", 0, 0.85))

        both = self._to_fuse(residual, fitted.batch)
        fusion = fuzzy.fit_fusion(
            *both, fitted.labels, classes, weights=fitted.weights, per_class=self.rules
        )

        def fused(batch: Batch) -> list[Floats]:
            own = both if batch is fitted.batch else self._to_fuse(residual, batch)
            return [fuzzy.fuse(fusion, *own)]

        rows = parts.rows(fused)
        torch.manual_seed(seed)
        last = self._shufflenet(rows[0].inputs[0].shape[1], classes)
        second = train(last, *rows, self._plan("shufflenet"), seed, journal.part("", 0.85, 1))
        return nest({"residual": first, "fusion": fusion, "shufflenet": second})

    def scorer(self, state: State) -> Scorer:
        from lesionflow.methods.networks.training import outputs, restored

        fusion, classes = part(state, "fusion"), len(state["fusion/prior"])
        first = cache(lambda n: restored(self._residual(n, classes), part(state, "residual")))
        second = cache(lambda n: restored(self._shufflenet(n, classes), part(state, "shufflenet")))

        def scores(batch: Batch) -> Floats:
            residual = first(batch.views[self.view].shape[1])
            fused = fuzzy.fuse(fusion, *self._to_fuse(residual, batch))
            return outputs(second(fused.shape[1]), [fused]).astype(float)

        return scores

    def viewer(self, state: State, example: Batch) -> shared.Viewer:
        """The residual network under its own classifier, since no gradient passes the rules."""
        from lesionflow.methods.networks.training import restored

        residual = self._residual(example.views[self.view].shape[1], len(state["fusion/prior"]))
        network = restored(residual, part(state, "residual"))
        return shared.Viewer(self.view, network, lambda batch: [batch.views[self.view]])

    def in_words(self, state: State, features: Sequence[str], classes: Sequence[str]) -> list[str]:
        return fuzzy.rules_in_words(part(state, "fusion"), features, classes)


STEP = FuzzyRsnet
