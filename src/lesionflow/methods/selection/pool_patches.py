"""From patch tokens to features: means around the region, and the most suspicious patches."""

from collections.abc import Iterator

import cv2
import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, Ints, Mask, State
from lesionflow.methods.data import Blocks, Training
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Selector

_ROWS_AT_ONCE = 32
_LESION_WEIGHT = 100  # patches' worth that each region adds, so that a small one counts in full
_PATCHES = 256  # Weights are scaled to this many an image, so that one penalty suits any grid.


def pool_weights(inside: Floats) -> Floats:
    """Inside, margin, behind and outside, by patches. A pool with no area takes all alike."""
    blurred = cv2.GaussianBlur(inside, (0, 0), 0.7)
    behind = np.maximum.accumulate(inside) * (1 - inside)
    weights = np.stack([inside, blurred * (1 - blurred), behind, 1 - inside]).reshape(4, -1) + 1e-4
    shares: Floats = weights / weights.sum(1, keepdims=True)
    return shares


def _widened(piece: Floats) -> Floats:
    """To float32. OpenCV uses the processor's instruction for that, and NumPy does not."""
    flat = np.ascontiguousarray(piece).reshape(-1, piece.shape[-1])
    return np.asarray(cv2.multiply(flat, 1.0, dtype=cv2.CV_32F), np.float32).reshape(piece.shape)


def _pieces(block: Floats) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Some rows at a time: their numbers, tokens as rows by patches by channels, and regions."""
    for rows in np.split(np.arange(len(block)), range(_ROWS_AT_ONCE, len(block), _ROWS_AT_ONCE)):
        piece = _widened(block[rows])
        tokens = piece.reshape(len(rows), -1, piece.shape[-1])[..., :-1]
        yield rows, tokens, piece[..., -1]


def _moments(block: Floats, wanted: Mask) -> tuple[Floats, Floats, float]:
    """The weighted mean, scatter and total weight of each patch's token followed by its targets.

    `wanted` is rows by targets. A target is the region's share of the patch where it is true.
    """
    located = np.concatenate([regions.min((1, 2)) < 1 for _, _, regions in _pieces(block)])
    # A lesion that was not located could be in any patch, so its image teaches nothing. If that is
    # most of them, every patch takes its image's label instead.
    teaches = located | ~wanted.any(1) | (located.mean() <= 0.5)
    # Sums of squares in float32 need a centre near the mean.
    centre = np.append(next(_pieces(block))[1].mean((0, 1)), np.zeros(wanted.shape[1], np.float32))
    sums = np.zeros((len(centre) + 1,) * 2)
    for rows, tokens, regions in _pieces(block):
        shares = regions.reshape(len(rows), -1, 1)
        weights = 1 + _LESION_WEIGHT * shares / shares.sum(1, keepdims=True).clip(1)
        weights *= teaches[rows, None, None] * np.float32(_PATCHES / shares.shape[1])
        design = np.concatenate([np.ones_like(shares), tokens, shares * wanted[rows, None]], -1)
        design[..., 1:] -= centre
        design = (design * np.sqrt(weights)).reshape(-1, len(sums))
        sums += design.T @ design
    total, offset = sums[0, 0], sums[0, 1:] / sums[0, 0]
    return centre + offset, sums[1:, 1:] - total * np.outer(offset, offset), total


class PoolPatches(Selector):
    """Reduce each block of patch tokens to two. Other blocks pass unchanged.

    NAME-pools holds the mean token inside the region, on its margin, behind it and outside it.
    NAME-peak holds the mean score of the highest patches, by a ridge regression of how much of a
    patch is a lesion of the positive class. Only fitting the regression needs regions, so the peak
    survives a wrong outline. A recipe with such blocks starts with this step, named or not.
    """

    streams = True
    takes_patches = True
    ridge: float = Field(200, gt=0, description="Penalty for each training image")
    top: int = Field(6, ge=1, description="Patches that make the peak")

    def _fit_block(self, block: Floats, wanted: Mask) -> State:
        mean, scatter, total = _moments(block, wanted)
        width = block.shape[-1] - 1
        within, towards = scatter[:width, :width], scatter[:width, width:]
        penalty = self.ridge * len(block) * (np.diag(within) / total + 1e-9)
        slopes = np.linalg.solve(within + np.diag(penalty), towards)
        offsets = mean[width:] - mean[:width] @ slopes
        return {"slopes": slopes.T.astype(np.float32), "offsets": offsets.astype(np.float32)}

    def fit(self, training: Training) -> State:
        blocks = {name: own for name, own in training.batch.blocks.items() if len(own.shape) == 4}
        lesions = [number for number, name in enumerate(training.classes) if name != "normal"]
        wanted = training.labels[:, None] == (lesions if training.classes[2:] else lesions[-1:])
        return nest({name: self._fit_block(own, wanted) for name, own in blocks.items()})

    def _scores(self, state: State, tokens: Floats) -> Floats:
        """Rows by patches by classes. Unlike BLAS, einsum adds alike in any batch, on any cores."""
        return np.asarray(np.einsum("rpc,kc->rpk", tokens, state["slopes"]) + state["offsets"])

    def _reduced(self, state: State, block: Floats) -> Blocks:
        pools, peaks = [], []
        for _, tokens, shares in _pieces(block):
            weights = np.stack([pool_weights(np.ascontiguousarray(own)) for own in shares])
            pools.append(np.einsum("rkp,rpc->rkc", weights, tokens).reshape(len(tokens), -1))
            peaks.append(np.sort(self._scores(state, tokens), 1)[:, -self.top :].mean(1))
        return {"pools": np.concatenate(pools), "peak": np.concatenate(peaks)}

    def apply(self, state: State, blocks: Blocks) -> Blocks:
        reduced: Blocks = {}
        for name, block in blocks.items():
            if own := part(state, name):
                reduced |= {f"{name}-{k}": rows for k, rows in self._reduced(own, block).items()}
            else:
                reduced[name] = np.asarray(block)
        return reduced

    def patch_maps(self, state: State, blocks: Blocks) -> Blocks:
        return {
            name: np.concatenate(
                [self._scores(own, tokens)[..., -1] for _, tokens, _ in _pieces(block)]
            ).reshape(block.shape[:3])
            for name, block in blocks.items()
            if (own := part(state, name))
        }


STEP = PoolPatches
