"""Where a model finds evidence for the class to detect, and whether that is the lesion."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pandas as pd

from lesionflow.arrays import Floats, Mask
from lesionflow.evaluation.intervals import intervals
from lesionflow.explanations.result import Pointing
from lesionflow.inference.heatmaps import heatmap
from lesionflow.inference.predictor import Predictor
from lesionflow.methods.data import Batch, Scan
from lesionflow.methods.models._network import Trained, Viewer
from lesionflow.methods.states import part
from lesionflow.methods.windows import Window


class Mapper:
    """Takes scans that have been through `Predictor.located`."""

    def __init__(self, model: Predictor, example: Scan, grid: int, *, occlusion: bool) -> None:
        self._model, self._recipe, self._grid = model, model.bundle.card.recipe, grid
        batch = model.batch([example])
        self._viewer = None if occlusion else self._convolutional(batch)
        self.method = "grad-cam" if self._viewer else "occlusion" if batch.views else None
        if not (occlusion or self._viewer or heatmap(model.bundle, example, batch.blocks) is None):
            self.method = "patches"

    def _convolutional(self, batch: Batch) -> Viewer | None:
        classifier, state = self._recipe.train.model, self._model.bundle.state
        if not isinstance(classifier, Trained):
            return None
        from lesionflow.explanations.grad_cam import grad_cam, is_convolutional

        example = self._model.bundle.selected(batch)
        viewer = classifier.viewer(part(state, "model") | part(state, "adapt"), example)
        if viewer is None or not is_convolutional(viewer.network):
            return None
        return None if grad_cam(viewer.network, viewer.inputs(example)) is None else viewer

    def visible(self, scan: Scan) -> Mask:
        """What the mapped views show."""
        seen = np.zeros(scan.pixels.shape, bool)
        for name in [self._viewer.view] if self._viewer else self._recipe.transform:
            window = (step := self._recipe.transform[name]).window(scan)
            shown = window.pasted(np.ones(window.shape, bool), seen.shape)
            seen |= shown & scan.region_or_all() if getattr(step, "masked", False) else shown
        return seen

    def _by_gradient(self, viewer: Viewer, scan: Scan) -> Floats:
        from lesionflow.explanations.grad_cam import grad_cam

        small = grad_cam(
            viewer.network, viewer.inputs(self._model.bundle.selected(self._model.batch([scan])))
        )
        assert small is not None
        window = self._recipe.transform[viewer.view].window(scan)
        return window.pasted(window.stretched(small), scan.pixels.shape)

    def _by_occlusion(self, scan: Scan) -> Floats:
        """A cell is filled with the mean grey of what is visible. The region stays as it is."""
        box = Window.around(visible := self.visible(scan))
        edges = (
            np.linspace(*own, self._grid + 1).round().astype(int) for own in (box[:2], box[2:])
        )
        cells, grey = list(product(*map(pairwise, edges))), round(scan.pixels[visible].mean())

        def score(rows: tuple[int, int], columns: tuple[int, int]) -> float:
            pixels = scan.pixels.copy()
            pixels[slice(*rows), slice(*columns)] = grey
            (logits,) = self._model.logits([replace(scan, pixels=pixels)])
            return float(logits[-1] - logits.mean())

        falls = score((0, 0), (0, 0)) - np.reshape([score(*own) for own in cells], (self._grid, -1))
        return box.pasted(box.stretched(falls.clip(0)), scan.pixels.shape)

    def map(self, scan: Scan) -> Floats:
        """Of the image's size, and 0 where there is no evidence."""
        if self._viewer:
            heat = self._by_gradient(self._viewer, scan)
        elif self.method == "patches":
            heat = np.asarray(heatmap(self._model.bundle, scan, self._model.batch([scan]).blocks))
        else:
            heat = self._by_occlusion(scan)
        return np.where(self.visible(scan), heat, 0)

    def point(self, scan: Scan, outline: Mask) -> tuple[bool, float]:
        """Whether the peak is in the outline, and the chance of that. An empty map misses."""
        chance = float(outline[self.visible(scan)].mean())
        if chance == 1:
            return True, chance
        heat = self.map(scan)
        return bool(heat.max() > 0 and outline.flat[heat.argmax()]), chance


def pointing(title: str, rows: pd.DataFrame, points: Iterable[tuple[bool, float]]) -> Pointing:
    """The pointing game (Zhang et al., ECCV 2016), with no tolerance around the outline."""
    hits, chance = np.array(list(points), float).T
    columns = {"hits": hits, "chance": chance, "gain": hits - chance}

    def means(weights: Floats) -> dict[str, Floats]:
        return {name: weights @ own / weights.sum(1) for name, own in columns.items()}

    found = intervals(means, pd.factorize(rows["group"])[0], 2000, 0)
    return Pointing(title=title, n=len(rows), **found)
