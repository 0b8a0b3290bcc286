"""Find images that show the same picture: edited copies and neighbouring video frames.

An index proposes pairs, each with a transform (`proposals`), and shared speckle confirms them
(`texture`). Frames of one sweep lose their common speckle as the probe moves, so they pair on
anatomy, provided that a trace of speckle remains or that confirmed pairs already link them.
"""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionflow.arrays import Floats, Grey
from lesionflow.cohort.proposals import (
    NEIGHBOURS,
    Keypoints,
    Proposal,
    by_keypoints,
    by_layout,
    detect,
)
from lesionflow.cohort.texture import ANATOMY, SPECKLE, likeness, refine, tissue

THUMBNAIL_PIXELS = 200 * 200  # Speckle is still visible, and a comparison takes milliseconds.
# The four limits were chosen on BUSI, DDTI and mini-MIAS. Unrelated scans reach a speckle likeness
# of about 0.1, and unrelated ultrasound scans an anatomy likeness of about 0.15.
SAME_SPECKLE = 0.25
TRACE_OF_SPECKLE = 0.07
SAME_ANATOMY = 0.35
LINKED_ANATOMY = 0.15  # Low, because a mistake inside a group cannot change the groups.
MARK_CONTRAST = 70  # Grey levels by which writing outshines its surroundings and speckle seldom.
REGROUPINGS = 3  # Each joins a crowd of copies to several others, so few are needed.
SMALL_GROUP = 12  # Checking every pair is quadratic, so larger groups stay merely connected.

Links = dict[int, dict[int, Floats]]
"""For each image, the transform to every image that it is paired with."""


class Signature(NamedTuple):
    """All that `find_duplicates` needs of one image: about 65 KB at most."""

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
    scale = min(1.0, (THUMBNAIL_PIXELS / grey.size) ** 0.5)
    size = [max(1, round(side * scale)) for side in grey.shape[::-1]]
    thumbnail = np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), np.uint8)
    # Writing and calipers would take the strongest keypoints; an opening erases them.
    erased = cv2.morphologyEx(thumbnail, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    keypoints = detect(
        np.where(tissue(thumbnail) & (thumbnail - erased < MARK_CONTRAST), thumbnail, erased)
    )
    return Signature(thumbnail, *keypoints)


def find_duplicates(signatures: Sequence[Signature], *, jobs: int) -> list[Pair]:
    """List the verified pairs in order, using `jobs` threads. The result is the same for any.

    The copies of one picture are connected by pairs, but not every two of them need be a pair.
    Identical images are for the caller to pair, as plain or tiny ones have no keypoints.
    """
    keypoints = {
        image: Keypoints(s.position, s.heading, s.mirrored, s.descriptor)
        for image, s in enumerate(signatures)
    }
    thumbnails = [signature.thumbnail for signature in signatures]
    scores: dict[tuple[int, int], float] = {}
    links: Links = {image: {} for image in keypoints}

    def confirm(proposals: Iterable[Proposal], *, linked: bool = False) -> int:
        fresh = [p for p in proposals if (p.first, p.second) not in scores]
        verdicts = pool.map(partial(_verify, thumbnails, linked=linked), fresh)
        before = len(scores)
        for (first, second, _), (score, transform) in zip(fresh, verdicts, strict=True):
            if score:
                scores[first, second] = score
                links[first][second], links[second][first] = transform, np.linalg.inv(transform)
        return len(scores) - before

    with ThreadPoolExecutor(jobs) as pool:
        confirm(by_keypoints(keypoints, list(keypoints), pool))
        confirm(by_layout(thumbnails, pool))
        # A crowd of close copies fills its members' neighbour lists and hides more distant
        # copies, so search again with one member standing for each crowd.
        for _ in range(REGROUPINGS):
            crowds = [group for group in _groups(links) if len(group) >= NEIGHBOURS - 1]
            leaders = [max(crowd, key=lambda image: len(links[image])) for crowd in crowds]
            hidden = set().union(*crowds).difference(leaders)
            rest = {image: points for image, points in keypoints.items() if image not in hidden}
            if not confirm(by_keypoints(rest, leaders, pool)):
                break
        confirm(_implied(links), linked=True)
    return sorted(Pair(first, second, score) for (first, second), score in scores.items())


def _verify(
    thumbnails: Sequence[Grey], proposal: Proposal, *, linked: bool
) -> tuple[float, Floats]:
    """Give the likeness that confirms a proposal, or 0, and the refined transform."""
    first, second = thumbnails[proposal.first], thumbnails[proposal.second]
    transform = refine(first, second, proposal.transform)
    speckle = likeness(first, second, transform, SPECKLE)
    if speckle >= SAME_SPECKLE:
        return speckle, transform
    if linked or speckle >= TRACE_OF_SPECKLE:
        anatomy = likeness(first, second, transform, ANATOMY)
        if anatomy >= (LINKED_ANATOMY if linked else SAME_ANATOMY):
            return anatomy, transform
    return 0.0, transform


def _groups(links: Links) -> Iterator[dict[int, Floats]]:
    """Yield each connected group, with the transform from its first image to every member."""
    seen: set[int] = set()
    for root in links:
        if root in seen:
            continue
        queue = [root]
        group: dict[int, Floats] = {root: np.eye(3)}
        for image in queue:  # Breadth first: the list grows as it is walked.
            for other, transform in links[image].items():
                if other not in group:
                    group[other] = transform @ group[image]
                    queue.append(other)
        seen.update(group)
        yield group


def _implied(links: Links) -> Iterator[Proposal]:
    """Propose every pair in each small group, chaining the transforms between them."""
    for group in _groups(links):
        if len(group) <= SMALL_GROUP:
            for a, b in combinations(sorted(group), 2):
                yield Proposal(a, b, group[b] @ np.linalg.inv(group[a]))
