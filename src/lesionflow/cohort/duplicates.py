"""Find images that show the same picture: edited copies and neighbouring video frames.

Keypoints propose pairs with a transform (`keypoints`), and shared speckle confirms them
(`texture`). Frames further apart in a sweep have lost their common speckle; they pair when
confirmed pairs link them and their anatomy still agrees.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionflow.arrays import Floats, Grey
from lesionflow.cohort.keypoints import Keypoints, Proposal, detect, propose
from lesionflow.cohort.texture import ANATOMY, SPECKLE, likeness, refine, tissue

THUMBNAIL_PIXELS = 200 * 200  # Speckle is still visible, and SIFT's cost grows with the area.
SAME_SPECKLE = 0.25
SAME_ANATOMY = 0.1
SMALL_GROUP = 12  # Checking every pair is quadratic, so larger groups stay merely connected.


class Signature(NamedTuple):
    """All that `find_duplicates` needs of one image: about 65 KB at most."""

    digest: NDArray[np.uint8]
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
    """Reduce an image of any size to its signature. Safe to call from several threads."""
    digest = hashlib.sha256(repr(grey.shape).encode())
    digest.update(np.ascontiguousarray(grey).data)
    scale = min(1.0, (THUMBNAIL_PIXELS / grey.size) ** 0.5)
    size = [max(1, round(side * scale)) for side in grey.shape[::-1]]
    thumbnail = np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), np.uint8)
    # Writing in the margins would take the strongest keypoints; an opening erases it.
    erased = cv2.morphologyEx(thumbnail, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    keypoints = detect(np.where(tissue(thumbnail), thumbnail, erased))
    return Signature(np.frombuffer(digest.digest(), np.uint8), thumbnail, *keypoints)


def find_duplicates(signatures: Sequence[Signature], *, jobs: int) -> list[Pair]:
    """List the verified pairs in order, using `jobs` threads. The result is the same for any.

    The copies of one picture are connected by pairs, but not every two of them need be a pair.
    """

    def check_speckle(proposal: Proposal) -> tuple[float, Floats]:
        a, b = signatures[proposal.first].thumbnail, signatures[proposal.second].thumbnail
        transform = refine(a, b, proposal.transform)
        return likeness(a, b, transform, SPECKLE), transform

    def check_anatomy(proposal: Proposal) -> float:
        a, b = signatures[proposal.first].thumbnail, signatures[proposal.second].thumbnail
        return likeness(a, b, refine(a, b, proposal.transform), ANATOMY)

    keypoints = [Keypoints(s.position, s.heading, s.mirrored, s.descriptor) for s in signatures]
    scores: dict[tuple[int, int], float] = {}
    links: dict[int, dict[int, Floats]] = defaultdict(dict)
    with ThreadPoolExecutor(jobs) as pool:
        proposals = propose(keypoints, pool)
        checks = pool.map(check_speckle, proposals)
        for (first, second, _), (score, transform) in zip(proposals, checks, strict=True):
            if score >= SAME_SPECKLE:
                scores[first, second] = score
                links[first][second], links[second][first] = transform, np.linalg.inv(transform)
        implied = list(_implied(links))
        for (first, second, _), score in zip(
            implied, pool.map(check_anatomy, implied), strict=True
        ):
            if score >= SAME_ANATOMY:
                scores[first, second] = score
    scores.update(dict.fromkeys(_identical(signatures), 1.0))
    return sorted(Pair(first, second, score) for (first, second), score in scores.items())


def _implied(links: dict[int, dict[int, Floats]]) -> Iterator[Proposal]:
    """Propose the unlinked pairs of each small group, chaining the transforms between them."""
    seen: set[int] = set()
    for root in links:
        if root in seen:
            continue
        group = [root]
        from_root: dict[int, Floats] = {root: np.eye(3)}
        for image in group:  # Breadth first: the list grows as it is walked.
            for other, transform in links[image].items():
                if other not in from_root:
                    from_root[other] = transform @ from_root[image]
                    group.append(other)
        seen.update(group)
        if len(group) <= SMALL_GROUP:
            for a, b in combinations(sorted(group), 2):
                if b not in links[a]:
                    yield Proposal(a, b, from_root[b] @ np.linalg.inv(from_root[a]))


def _identical(signatures: Sequence[Signature]) -> Iterator[tuple[int, int]]:
    """Pair equal images, including those too small or too plain to have keypoints."""
    groups = defaultdict(list)
    for index, signature in enumerate(signatures):
        groups[signature.digest.tobytes()].append(index)
    for group in groups.values():
        if len(group) <= SMALL_GROUP:
            yield from combinations(group, 2)
        else:
            yield from ((group[0], other) for other in group[1:])
