"""SMOTE (Chawla et al., Journal of Artificial Intelligence Research 16, 2002)."""

from lesionflow.arrays import Floats, Ints
from lesionflow.methods.resampling._neighbours import Interpolating


class Smote(Interpolating):
    """Bring every class up to the largest, with points between neighbours of that class."""

    def _grown(self, features: Floats, labels: Ints, seed: int) -> tuple[Floats, Ints]:
        from imblearn.over_sampling import SMOTE

        sampler = SMOTE(k_neighbors=self.neighbours, random_state=seed)
        grown: tuple[Floats, Ints] = sampler.fit_resample(features, labels)
        return grown


STEP = Smote
