"""Recursive feature elimination (Guyon et al., Machine Learning 46, 2002) with LightGBM."""

import numpy as np
from pydantic import Field

from lesionflow.arrays import State
from lesionflow.methods.data import Blocks, Training
from lesionflow.methods.models._lightgbm import lightgbm_settings
from lesionflow.methods.selection._subset import Subset, by_block


class Rfe(Subset):
    """Fit LightGBM, drop the features that it splits on least, and repeat.

    The blocks compete in one pool. A block that keeps no feature is dropped.
    """

    keep: int = Field(50, ge=1, description="Features to keep")
    drop: float = Field(
        0.3, ge=0, lt=1, description="Share of those left to drop a round; 0 drops one at a time"
    )

    def fit(self, training: Training) -> State:
        import lightgbm

        features, settings = training.batch.joined(), lightgbm_settings(len(training.classes))
        kept = np.arange(features.shape[1])
        while True:
            rows = lightgbm.Dataset(features[:, kept], training.labels)
            splits = lightgbm.train(settings, rows).feature_importance()
            if len(kept) <= self.keep:
                break
            dropped = min(max(int(self.drop * len(kept)), 1), len(kept) - self.keep)
            # Among equals the later column goes, which after PCA is the one with less variance.
            kept = kept[np.sort(np.argsort(-splits, kind="stable")[:-dropped])]
        return by_block(kept, training.batch.blocks) | {"/splits": splits}

    def importance(self, state: State, after: Blocks) -> Blocks:
        columns = sorted(self.columns_used(state).items())
        splits = np.split(state["/splits"], np.cumsum([len(own) for _, own in columns])[:-1])
        return {
            name: np.bincount(own, n).astype(float)
            for (name, own), n in zip(columns, splits, strict=True)
        }


STEP = Rfe
