"""Principal components."""

from pydantic import Field

from lesionflow.arrays import Floats, State
from lesionflow.methods.data import Blocks, Training
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Selector


class Pca(Selector):
    """Replace each block with its leading principal components."""

    variance: float = Field(0.95, gt=0, lt=1, description="Share of the variance to keep")
    components: int | None = Field(None, ge=1, description="Keep at most this many")

    def _fit_block(self, block: Floats) -> State:
        from sklearn.decomposition import PCA

        fitted = PCA(self.variance, svd_solver="full").fit(block.astype(float))
        return {"mean": fitted.mean_, "axes": fitted.components_[: self.components]}

    def fit(self, training: Training) -> State:
        return nest({name: self._fit_block(block) for name, block in training.batch.blocks.items()})

    def apply(self, state: State, blocks: Blocks) -> Blocks:
        fitted = {name: part(state, name) for name in blocks}
        return {name: (blocks[name] - own["mean"]) @ own["axes"].T for name, own in fitted.items()}


STEP = Pca
