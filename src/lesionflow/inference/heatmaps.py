"""Which parts of an image look like a lesion of the positive class."""

import numpy as np

from lesionflow.arrays import Floats
from lesionflow.inference.bundle import Bundle
from lesionflow.methods.data import Blocks, Scan
from lesionflow.methods.states import part


def heatmap(bundle: Bundle, scan: Scan, blocks: Blocks) -> Floats | None:
    """The model's own patch scores, from 0 to 1, averaged where views overlap.

    `blocks` has the scan's one row of features. None if the recipe scores no patches.
    """
    recipe, shape = bundle.card.recipe, scan.pixels.shape
    maps = recipe.select and recipe.select[0].patch_maps(part(bundle.state, "select/0"), blocks)
    if not maps:
        return None
    heat, looks = np.zeros(shape, np.float32), np.zeros(shape, np.uint8)
    for name, (scores,) in maps.items():
        window = recipe.transform[recipe.extract[name].views_used()[0]].window(scan)
        heat += window.pasted(window.stretched(scores.clip(0, 1)), shape)
        looks += window.pasted(np.ones(window.shape, np.uint8), shape)
    return np.asarray(heat / looks.clip(1))
