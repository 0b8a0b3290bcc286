"""From patch tokens to features: means around the region, and the most suspicious patches."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, Ints, Mask, State
from lesionflow.methods.data import Blocks, Training
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Selector

_ROWS_AT_ONCE = 16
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


def _pieces(block: Floats, rows: Ints | None = None) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Some rows at a time: their numbers, tokens as rows by patches by channels, and regions."""
    rows = np.arange(len(block)) if rows is None else rows
    for some in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
        piece = _widened(block[some])
        tokens = piece.reshape(len(some), -1, piece.shape[-1])[..., :-1]
        yield some, tokens, piece[..., -1]


class _Sums(NamedTuple):
    """Weighted sums of products of a patch's 1, token and targets, for two kinds of image."""

    sure: Floats
    lost: Floats
    """Those whose lesion was not located, and so could be in any patch."""
    lost_images: int


def _sums(block: Floats, wanted: Mask, rows: Ints) -> _Sums:
    """`wanted` is rows by targets. A target is the region's share of the patch where it is true."""
    # Sums of squares in float32 need a centre near the mean.
    mean = next(_pieces(block, rows[:4]))[1].mean((0, 1))
    centre = np.concatenate([[0], mean, np.zeros(wanted.shape[1])], dtype=np.float32)
    sums, count = np.zeros((2, len(centre), len(centre))), 0
    for some, tokens, regions in _pieces(block, rows):
        shares, located = regions.reshape(len(some), -1, 1), regions.min((1, 2)) < 1
        weights = 1 + _LESION_WEIGHT * shares / shares.sum(1, keepdims=True).clip(1)
        design = np.concatenate([np.ones_like(shares), tokens, shares * wanted[some, None]], -1)
        design -= centre
        design *= np.sqrt(weights * np.float32(_PATCHES / shares.shape[1]))
        lost = ~located & wanted[some].any(1)
        for kind in np.unique(lost):
            own = (design[lost == kind] if lost.any() else design).reshape(-1, len(centre))
            sums[int(kind)] += own.T @ own
        count += int(lost.sum())
    for own in sums:  # back to sums about zero, so that lots can be added
        own += np.outer(centre, own[0])
        own += np.outer(own[:, 0], centre)
    return _Sums(sums[0], sums[1], count)


def _moments(name: str, wanted: Mask, training: Training) -> tuple[Floats, Floats, float]:
    """The weighted mean, scatter and total weight of each patch's token followed by its targets."""
    lots = np.full(len(wanted), -1) if training.lots is None else training.lots
    of = partial(_sums, training.batch.blocks[name], wanted)
    work = {(name, lot): partial(of, np.flatnonzero(lots == lot)) for lot in np.unique(lots)}
    alone = [work.pop((name, -1))()] if (name, -1) in work else []
    found = [*alone, *training.shared.results(work)]
    # A lost lesion teaches nothing, unless most are: then every patch takes its image's label.
    mostly_lost = 2 * sum(own.lost_images for own in found) >= wanted.any(1).sum()
    sums = np.zeros_like(found[0].sure)
    for own in found:
        sums += own.sure + own.lost if mostly_lost else own.sure
    total, mean = sums[0, 0], sums[0, 1:] / sums[0, 0]
    return mean, sums[1:, 1:] - total * np.outer(mean, mean), total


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

    def _fit_block(self, name: str, wanted: Mask, training: Training) -> State:
        mean, scatter, total = _moments(name, wanted, training)
        width = len(mean) - wanted.shape[1]
        within, towards = scatter[:width, :width], scatter[:width, width:]
        penalty = self.ridge * len(wanted) * (np.diag(within).clip(0) / total + 1e-9)
        slopes = np.linalg.solve(within + np.diag(penalty), towards)
        offsets = mean[width:] - mean[:width] @ slopes
        return {"slopes": slopes.T.astype(np.float32), "offsets": offsets.astype(np.float32)}

    def fit(self, training: Training) -> State:
        names = [name for name, own in training.batch.blocks.items() if len(own.shape) == 4]
        lesions = [number for number, name in enumerate(training.classes) if name != "normal"]
        wanted = training.labels[:, None] == (lesions if training.classes[2:] else lesions[-1:])
        return nest({name: self._fit_block(name, wanted, training) for name in names})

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
