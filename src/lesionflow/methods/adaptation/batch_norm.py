"""Adaptive batch normalisation (Li et al., Pattern Recognition 80, 2018)."""

from lesionflow.arrays import State
from lesionflow.errors import UserError
from lesionflow.methods.data import Batch
from lesionflow.methods.models._network import Network
from lesionflow.methods.steps import Adaptation, Model, Scorer


class BatchNorm(Adaptation):
    """Replace the statistics of a network's batch-norm layers with those of the site's images."""

    def unsuited(self, model: Model, *, features: bool) -> str:
        return "" if isinstance(model, Network) else "it needs a model that is one built-in network"

    def fit(self, model: Model, trained: State, home: Batch, site: Batch) -> State:
        assert isinstance(model, Network)
        if statistics := model.norm_statistics(trained, site):
            return statistics
        raise UserError(f"train.adapt: this {model.method} network has no batch norm to adapt.")

    def scorer(self, model: Model, trained: State, state: State) -> Scorer:
        return model.scorer(trained | state)


STEP = BatchNorm
