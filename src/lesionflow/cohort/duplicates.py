"""Find images that show the same picture: edited copies and neighbouring video frames."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionflow.arrays import Grey
from lesionflow.cohort.keypoints import Keypoints, Proposal, detect, propose
from lesionflow.cohort.texture import agreement

AREA = 200 * 200
THRESHOLD = 0.5


class Signature(NamedTuple):
    """All that `find_duplicates` needs of one image."""

    thumbnail: Grey
    position: NDArray[np.complex64]
    heading: NDArray[np.complex64]
    mirrored: NDArray[np.bool_]
    descriptor: NDArray[np.uint8]


class Pair(NamedTuple):
    """Positions of two near-duplicates, `first < second`, and their likeness from 0 to 1."""

    first: int
    second: int
    score: float


def describe(grey: Grey) -> Signature:
    """Reduce an image of any size to its signature."""
    scale = min(1.0, (AREA / grey.size) ** 0.5)
    size = [max(1, round(side * scale)) for side in grey.shape[::-1]]
    thumbnail = np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), np.uint8)
    return Signature(thumbnail, *detect(thumbnail))


def find_duplicates(signatures: Sequence[Signature], *, jobs: int) -> list[Pair]:
    """List the verified pairs in order. The result does not depend on `jobs`."""

    def verify(p: Proposal) -> float:
        return agreement(signatures[p.first].thumbnail, signatures[p.second].thumbnail, p.transform)

    scores: dict[tuple[int, int], float] = {}
    with ThreadPoolExecutor(jobs) as pool:
        proposals = propose([Keypoints(*signature[1:]) for signature in signatures], pool)
        for p, score in zip(proposals, pool.map(verify, proposals), strict=True):
            key = min(p.first, p.second), max(p.first, p.second)
            scores[key] = max(score, scores.get(key, 0.0))
    return sorted(Pair(*key, score) for key, score in scores.items() if score >= THRESHOLD)
