"""What a bundle keeps about its training images as a whole, to judge new ones by."""

import numpy as np

from lesionflow import hardware
from lesionflow.arrays import Floats, Ints, State
from lesionflow.methods.familiarity import appearance, fit_familiarity
from lesionflow.study.cache import Cache
from lesionflow.study.layout import RecipePaths
from lesionflow.study.samples import Samples


@hardware.libraries_on_one_thread()
def familiarity_state(paths: RecipePaths, samples: Samples, dev: Ints) -> State:
    """A mean and a covariance only: nothing of any one image."""
    cache = Cache(paths.cache).for_code(appearance.__module__)

    def looks(row: int) -> Floats:
        image = samples.cases["image"].iloc[row]
        return cache.remember(image, lambda: {"": appearance(samples.scan(row, ()).pixels)})[""]

    return fit_familiarity(np.stack(list(hardware.in_threads(looks, dev.tolist()))))
