"""Looking at every image once: its copies, its burned-in marks, and its outline's shape."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lesionflow import hardware, progress
from lesionflow.arrays import Floats, State
from lesionflow.cohort.duplicates import Pair, Signature, describe, find_duplicates
from lesionflow.datasets.marks import find_marks
from lesionflow.methods.features.shape_contrast import SHAPE, shape_contrast
from lesionflow.study.cache import Cache
from lesionflow.study.packs import Packs

# Beyond this many identical files, each is paired with the first alone, to keep the list short.
_ALL_PAIRS_UP_TO = 20


def _distinct_pairs(images: Sequence[str], packs: Packs, cache: Cache) -> list[Pair]:
    store = cache.for_code(describe.__module__)

    def signature(image: str) -> Signature:
        return Signature(**store.remember(image, lambda: describe(packs[image])._asdict()))

    def search() -> State:
        found = hardware.in_threads(signature, images)
        signatures = list(progress.track(found, len(images), "Looking for copies"))
        pairs = find_duplicates(signatures, jobs=hardware.jobs())
        return {"pairs": np.array(pairs, float).reshape(-1, 3)}

    return [Pair(int(a), int(b), score) for a, b, score in store.remember(images, search)["pairs"]]


def find_copies(rows: pd.DataFrame, packs: Packs, cache: Cache) -> list[Pair]:
    """Pairs of rows. The search sees each distinct image once, in an order set by its pixels."""
    holders = defaultdict(list)
    for position, image in enumerate(rows["image"]):
        if image:
            holders[image].append(position)
    images = sorted(holders)
    pairs = []
    for own in holders.values():
        pairs += [Pair(*two, 1.0) for two in itertools.combinations(own[:_ALL_PAIRS_UP_TO], 2)]
        pairs += [Pair(own[0], other, 1.0) for other in own[_ALL_PAIRS_UP_TO:]]
    for first, second, score in _distinct_pairs(images, packs, cache):
        sides = (holders[images[side]][:_ALL_PAIRS_UP_TO] for side in (first, second))
        pairs += [Pair(min(two), max(two), round(score, 4)) for two in itertools.product(*sides)]
    return sorted(pairs)


def flag_marks(rows: pd.DataFrame, packs: Packs, cache: Cache) -> None:
    """Add the `calipers` and `text` columns."""
    store = cache.for_code(find_marks.__module__)

    def flags(image: str) -> list[bool]:
        if not image:
            return [False, False]
        found = store.remember(image, lambda: {"flags": np.array(find_marks(packs[image]))})
        return list(found["flags"])

    found = progress.track(hardware.in_threads(flags, rows["image"]), len(rows), "Finding marks")
    rows[["calipers", "text"]] = np.array(list(found), bool).reshape(-1, 2)


def outline_shapes(outlines: Sequence[str], packs: Packs, cache: Cache) -> Floats:
    """Shape features from the outline alone: no pixel of the scan is seen."""
    store = cache.for_code(shape_contrast.__module__)

    def measure(outline: str) -> State:
        mask = packs[outline]
        return {"shape": shape_contrast(mask.view(np.uint8), mask)[: len(SHAPE)]}

    found = hardware.in_threads(lambda key: store.remember(key, lambda: measure(key)), outlines)
    return np.array([one["shape"] for one in found]).reshape(-1, len(SHAPE))
