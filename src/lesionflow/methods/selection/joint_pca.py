"""Principal components of blocks far wider than they are long, through their Gram matrix."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, State
from lesionflow.methods.data import Blocks, Training
from lesionflow.methods.scaling import fit_scaling
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Columns, Learned, Selector

_OUTPUT = "components"
_STRIP = 2048


def _strips(blocks: Blocks) -> Iterator[tuple[str, slice, Floats]]:
    for name, block in sorted(blocks.items()):
        for start in range(0, block.shape[1], _STRIP):
            columns = slice(start, start + _STRIP)
            yield name, columns, block[:, columns]


def _standard(scaling: State, columns: slice, strip: Floats) -> Floats:
    mean, deviation = (scaling[key][columns].astype(strip.dtype) for key in ("mean", "deviation"))
    standard: Floats = strip - mean
    standard /= deviation
    return standard


class JointPca(Selector):
    """Standardise every feature, and keep the leading principal components of all blocks together.

    It reads a strip of columns at a time, so its memory does not grow with their number. Only the
    axes that the next selector keeps are ever formed.
    """

    streams = True
    variance: float = Field(0.95, gt=0, lt=1, description="Share of the variance to keep")

    def _decomposed(self, blocks: Blocks, rows: int) -> tuple[dict[str, State], Floats, Floats]:
        """Each block's scaling, the left singular vectors, and the singular values."""
        from scipy.linalg import eigh

        scalings = {
            name: {key: np.empty(block.shape[1]) for key in ("mean", "deviation")}
            for name, block in blocks.items()
        }
        gram = np.zeros((rows, rows), np.result_type(*(own[:, :1] for own in blocks.values())))
        for name, columns, strip in _strips(blocks):
            for key, values in fit_scaling(strip).items():
                scalings[name][key][columns] = values
            standard = _standard(scalings[name], columns, strip)
            gram += standard @ standard.T
        values, vectors = eigh(gram.T, overwrite_a=True, check_finite=False, driver="evd")
        values, vectors = values[::-1].astype(float).clip(0), vectors[:, ::-1]
        count = int(np.count_nonzero(values.cumsum() < self.variance * values.sum())) + 1
        vectors = vectors[:, :count]
        signs = np.sign(vectors[np.abs(vectors).argmax(0), np.arange(count)])
        return scalings, vectors * signs, np.sqrt(values[:count])

    def learn(self, training: Training) -> Learned:
        blocks = training.batch.blocks
        scalings, vectors, singular = self._decomposed(blocks, len(training.labels))

        def state(used: Columns | None) -> State:
            kept = np.arange(len(singular)) if used is None else used[_OUTPUT]
            mixture = (vectors[:, kept] / np.where(singular, singular, 1)[kept]).astype(np.float32)
            for name, block in blocks.items():
                scalings[name]["axes"] = np.empty((block.shape[1], len(kept)), np.float32)
            for name, columns, strip in _strips(blocks):
                standard = _standard(scalings[name], columns, strip)
                scalings[name]["axes"][columns] = standard.T @ mixture
            return nest(scalings) | {"kept": kept}

        return Learned(lambda: {_OUTPUT: (vectors * singular).astype(np.float32)}, state)

    def fit(self, training: Training) -> State:
        return self.learn(training).state(None)

    def apply(self, state: State, blocks: Blocks) -> Blocks:
        """A component whose axis was not formed is zero."""
        # Summed in double precision, so that no row's result depends on its batch.
        kept = sum(
            _standard(own, columns, strip).astype(float) @ own["axes"][columns]
            for name, columns, strip in _strips(blocks)
            for own in [part(state, name)]
        )
        components = np.zeros((np.shape(kept)[0], state["kept"].max() + 1))
        components[:, state["kept"]] = kept
        return {_OUTPUT: components}

    def importance(self, state: State, after: Blocks) -> Blocks:
        """A component's importance is shared among the features by their squared loadings."""
        if not after:
            return {}
        weights = np.zeros(state["kept"].max() + 1)
        weights[: len(after[_OUTPUT])] = after[_OUTPUT]
        axes = {key.partition("/")[0]: own for key, own in state.items() if key.endswith("/axes")}
        return {name: own**2 @ weights[state["kept"]] for name, own in axes.items()}


STEP = JointPca
