"""Correlation alignment (Sun, Feng and Saenko, AAAI 2016)."""

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, State
from lesionflow.methods.data import Batch
from lesionflow.methods.scaling import fit_scaling, scaled
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Adaptation, Model, Scorer


class Coral(Adaptation):
    """Give each block of the site's features the mean and covariance of the training rows'.

    The paper moves the training rows and fits again. Moving the site's rows instead keeps the
    model, its calibration and its threshold. It assumes a like mix of cases at both sites.
    """

    ridge: float = Field(1.0, gt=0, description="Added to each standardised feature's variance")
    components: int = Field(64, ge=0, description="Axes to align; 0 aligns means and spreads alone")

    def unsuited(self, model: Model, *, features: bool) -> str:
        return "" if features else "it aligns features, and `extract` is empty"

    def _moments(self, block: Floats) -> State:
        scaling = fit_scaling(block)
        _, lengths, axes = np.linalg.svd(scaled(scaling, block), full_matrices=False)
        variances = lengths[: self.components] ** 2 / len(block)
        return scaling | {"axes": axes[: self.components], "variances": variances}

    def _powered(self, moments: State, rows: Floats, power: float) -> Floats:
        """The rows times (I + correlations / ridge) to this power, which is never formed."""
        change = (1 + moments["variances"] / self.ridge) ** power - 1
        moved: Floats = rows + (rows @ moments["axes"].T * change) @ moments["axes"]
        return moved

    def fit(self, model: Model, trained: State, home: Batch, site: Batch) -> State:
        sides = {"home": home.blocks, "site": site.blocks}
        return nest(
            {f"{s}/{name}": self._moments(sides[s][name]) for s in sides for name in home.blocks}
        )

    def scorer(self, model: Model, trained: State, state: State) -> Scorer:
        scores = model.scorer(trained)

        def aligned(name: str, block: Floats) -> Floats:
            home, site = (part(state, f"{side}/{name}") for side in ("home", "site"))
            rows = self._powered(home, self._powered(site, scaled(site, block), -0.5), 0.5)
            return np.asarray(rows * home["deviation"] + home["mean"], np.float32)

        return lambda batch: scores(
            Batch({name: aligned(name, own) for name, own in batch.blocks.items()}, batch.views)
        )


STEP = Coral
