"""Propose which images may show the same picture, and how one maps onto the other.

SIFT keypoints (Lowe, IJCV 60:91, 2004) of all images go into one approximate nearest-neighbour
index, so the cost per image hardly grows with the cohort. A keypoint has a position, a size, a
direction and a handedness, so every single match implies a whole transform between two images.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lesionflow.arrays import Floats, Grey, Ints

KEYPOINTS = 160  # Enough to leave a few dozen in a crop of a quarter of the area.
CONTRAST = 0.01  # A quarter of SIFT's default, which finds almost nothing inside a mammogram.
DIMENSIONS = 32  # k-d trees search faster and better along the leading principal axes.
AXIS_SAMPLE = 20_000  # Descriptors that fix those axes; more change nothing.
NEIGHBOURS = 6  # Of each keypoint. Copies beyond this many are linked through one another.
TREES = 4
CHECKS = 32  # Descriptors compared per query: a fixed number keeps the search linear.
QUERY_BATCH = 4096
AGREEING = 3  # Two matches agree by chance too often.
PROPOSALS = 6  # Per image, which bounds the work when every image carries the same banner.
RADIUS = 4.0  # Pixels by which tissue may move between frames and still fit the transform.

# SIFT's layout is 4 rows by 4 columns by 8 directions. A mirror reverses rows and directions.
_MIRROR = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


class Keypoints(NamedTuple):
    """One row a keypoint; points in the plane are complex numbers, x + iy."""

    position: NDArray[np.complex64]
    heading: NDArray[np.complex64]
    mirrored: NDArray[np.bool_]
    descriptor: NDArray[np.uint8]


class Proposal(NamedTuple):
    """`transform` is the 3 by 3 matrix that takes pixels of `first` to pixels of `second`."""

    first: int
    second: int
    transform: Floats


def detect(grey: Grey) -> Keypoints:
    """Find keypoints whose descriptors are the same in a mirrored copy."""
    sift = cv2.SIFT.create(KEYPOINTS, contrastThreshold=CONTRAST, enable_precise_upscale=True)
    points, found = sift.detectAndCompute(grey, None)
    # SIFT keeps ties, of which a regular pattern has thousands.
    points = points[:KEYPOINTS]
    raw = found[:KEYPOINTS] if points else np.empty((0, 128))
    descriptor = raw.astype(np.uint8)
    # Of a descriptor and its mirror image, keep the one whose gradients lean to the left.
    directions = descriptor.reshape(-1, 16, 8).sum(axis=1, dtype=np.int32)
    mirrored = directions[:, 1:4].sum(axis=1) < directions[:, 5:8].sum(axis=1)
    descriptor[mirrored] = descriptor[mirrored][:, _MIRROR]
    return Keypoints(
        np.array([complex(*p.pt) for p in points], np.complex64),
        np.array([p.size * np.exp(1j * np.radians(p.angle)) for p in points], np.complex64),
        mirrored,
        descriptor,
    )


def propose(images: Sequence[Keypoints], pool: Executor) -> list[Proposal]:
    """List the pairs of images in which several matches agree on one transform."""
    owner = np.repeat(np.arange(len(images)), [len(image.position) for image in images])
    if len(owner) <= NEIGHBOURS:
        return []
    points = Keypoints(*(np.concatenate(field) for field in zip(*images, strict=True)))
    neighbours = _nearest(points.descriptor, pool)
    bounds = np.searchsorted(owner, np.arange(len(images) + 1))
    ballots = []
    for image in range(len(images)):
        start, stop = bounds[image : image + 2]
        source = np.repeat(np.arange(start, stop), NEIGHBOURS)
        target = neighbours[start:stop].ravel()
        foreign = (target >= 0) & (owner[target] != image)
        if foreign.any():
            ballots += _vote(image, points, source[foreign], target[foreign], owner)
    # Each image of a pair may propose the other; the better supported proposal comes last.
    ballots.sort(key=lambda ballot: ballot[0])
    return list({(p.first, p.second): p for _, p in ballots}.values())


def _nearest(descriptors: NDArray[np.uint8], pool: Executor) -> Ints:
    # Square roots make distance the Hellinger kernel (Arandjelović and Zisserman, CVPR 2012).
    def root(rows: NDArray[np.uint8]) -> Floats:
        return np.sqrt(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1), dtype=np.float32)

    sample = root(descriptors[:: len(descriptors) // AXIS_SAMPLE + 1])
    axes = np.linalg.eigh(np.cov(sample.T))[1][:, -DIMENSIONS:].astype(np.float32)
    batches = [slice(i, i + QUERY_BATCH) for i in range(0, len(descriptors), QUERY_BATCH)]
    vectors = np.concatenate([root(descriptors[batch]) @ axes for batch in batches])
    cv2.setRNGSeed(0)  # The trees are random; the generator belongs to this thread.
    index = cv2.flann.Index(vectors, {"algorithm": 1, "trees": TREES})

    def search(batch: slice) -> Ints:
        return np.asarray(index.knnSearch(vectors[batch], NEIGHBOURS, params={"checks": CHECKS})[0])

    return np.concatenate(list(pool.map(search, batches)))


def _vote(image: int, points: Keypoints, source: Ints, target: Ints, owner: Ints) -> list[tuple[int, Proposal]]:
    """Let each match of one image count the matches that fit its transform."""
    flipped = points.mirrored[source] != points.mirrored[target]
    key = 2 * owner[target] + flipped
    group = np.unique(key, return_inverse=True)[1]
    here = np.where(flipped, points.position[source].conj(), points.position[source])
    heading = np.where(flipped, points.heading[source].conj(), points.heading[source])
    there, turn = points.position[target], points.heading[target] / heading

    member = csr_array((np.ones(len(key)), (np.arange(len(key)), group)), (len(key), len(key)))
    a, b = (member @ member.T).nonzero()
    span = here[b] - here[a]
    # A keypoint's size and direction are rough, so the error grows with distance from it.
    agree = abs(there[b] - there[a] - turn[a] * span) < RADIUS + 0.15 * abs(turn[a] * span)
    agree &= abs(turn[b] / turn[a] - 1) < 0.35
    # SIFT repeats a point for each strong direction; repeats are no further evidence.
    agree &= (a == b) | ((abs(span) > RADIUS) & (abs(there[b] - there[a]) > RADIUS))
    a, b = a[agree], b[agree]
    votes = np.bincount(a, minlength=len(key))

    ranked = np.argsort(-votes, kind="stable")
    ranked = ranked[votes[ranked] >= AGREEING]
    leaders = ranked[np.sort(np.unique(key[ranked], return_index=True)[1])][:PROPOSALS]
    ballots = []
    for leader in leaders:
        members = b[a == leader]
        fit, _ = cv2.estimateAffinePartial2D(
            here[members].view(np.float32).reshape(-1, 2),
            there[members].view(np.float32).reshape(-1, 2),
            ransacReprojThreshold=RADIUS,
        )
        if fit is None or not abs(np.linalg.det(fit[:, :2])) > 0:
            continue
        transform = np.vstack([fit, [0, 0, 1]]) * [1, -1 if flipped[leader] else 1, 1]
        other = int(owner[target[leader]])
        if other < image:
            transform = np.linalg.inv(transform)
        ballots.append((len(members), Proposal(min(image, other), max(image, other), transform)))
    return ballots
