"""Propose which images may show the same picture, and how one maps onto the other.

SIFT keypoints of all images go into one approximate nearest-neighbour
index, so the cost per image hardly grows with the cohort. A keypoint has a position, a size, a
direction and a handedness, so every single match implies a whole transform between two images.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lesionflow.arrays import Floats, Grey, Ints
from lesionflow.cohort.neighbours import nearest

DETECTION_PIXELS = 160 * 160  # SIFT is the main cost, and it grows with the area.
KEYPOINTS = 160  # Enough to leave a few dozen in a crop of a quarter of the area.
CONTRAST = 0.01  # A quarter of SIFT's default, which finds almost nothing inside a mammogram.
NEIGHBOURS = 6  # Of each keypoint, itself included; more add chiefly chance matches.
AGREEING = 3  # Two matches agree by chance too often.
PROPOSALS = 6  # Per image, which bounds the work when every image carries the same banner.
RADIUS = 4.0  # Pixels by which tissue may move between frames and still fit the transform.
DRIFT = 0.15  # A keypoint's size and direction are rough: error per pixel of distance from it.
TURN_ERROR = 0.35  # Between two matches of one copy: 20 degrees, or a third in size.
LAYOUT_SIDE = 16  # Cells that resampling cannot disturb, yet enough to tell scans apart.
LAYOUT_NEIGHBOURS = 3  # The image itself and two more.
SAME_LAYOUT = 45  # Mean difference in rank; about half the 85 of unrelated ranks of 256 cells.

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
    # Never enlarge, and keep a pixel of the thinnest strip.
    scale = min(1.0, max((DETECTION_PIXELS / grey.size) ** 0.5, 1 / min(grey.shape)))
    small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    points, found = sift.detectAndCompute(small, None)
    # SIFT keeps ties, of which a regular pattern has thousands.
    points = points[:KEYPOINTS]
    raw = found[:KEYPOINTS] if points else np.empty((0, 128))
    descriptor = raw.astype(np.uint8)
    # Of a descriptor and its mirror image, keep the one whose gradients lean to the left.
    directions = descriptor.reshape(-1, 16, 8).sum(axis=1, dtype=np.int32)
    mirrored = directions[:, 1:4].sum(axis=1) < directions[:, 5:8].sum(axis=1)
    descriptor[mirrored] = descriptor[mirrored][:, _MIRROR]
    centre = 0.5 + 0.5j  # Resizing scales about the corner of the first pixel, not its centre.
    return Keypoints(
        np.array([(complex(*p.pt) + centre) / scale - centre for p in points], np.complex64),
        np.array([p.size / scale * np.exp(1j * np.radians(p.angle)) for p in points], np.complex64),
        mirrored,
        descriptor,
    )


def by_keypoints(
    images: Mapping[int, Keypoints], queries: Sequence[int], pool: Executor
) -> list[Proposal]:
    """Pair each of `queries` with the images in which several matches agree on one transform."""
    owner = np.repeat(list(images), [len(image.position) for image in images.values()])
    rows = np.flatnonzero(np.isin(owner, queries))
    if len(rows) < AGREEING:
        return []
    points = Keypoints(*(np.concatenate(field) for field in zip(*images.values(), strict=True)))
    found = nearest(points.descriptor, rows, NEIGHBOURS, pool)
    starts = np.flatnonzero(np.diff(owner[rows])) + 1
    ballots = []
    for own, matches in zip(np.split(rows, starts), np.split(found, starts), strict=True):
        image = int(owner[own[0]])
        row, column = np.nonzero(owner[matches] != image)
        ballots += _vote(image, points, own[row], matches[row, column], owner)
    # Each image of a pair may propose the other; the better supported proposal comes last.
    ballots.sort(key=lambda ballot: ballot[0])
    return list({(p.first, p.second): p for _, p in ballots}.values())


def by_layout(images: Sequence[Grey], pool: Executor) -> list[Proposal]:
    """Pair images that look alike as a whole. Keypoints miss a copy squeezed into a square."""
    if len(images) < 2:
        return []
    layouts = np.stack([_layout(image) for image in images])
    found = nearest(layouts, np.arange(len(images)), LAYOUT_NEIGHBOURS, pool)
    pairs = {(min(a, b), max(a, b)) for a, row in enumerate(found.tolist()) for b in row if a != b}
    proposals = []
    for a, b in sorted(pairs):
        if np.abs(layouts[a].astype(int) - layouts[b]).mean() < SAME_LAYOUT:
            y, x = np.divide(images[b].shape, images[a].shape)
            stretch = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
            proposals.append(Proposal(a, b, stretch))
    return proposals


def _layout(grey: Grey) -> NDArray[np.uint8]:
    """Rank the cells by how far each outshines its surroundings, which contrast hardly alters."""
    size = (LAYOUT_SIDE, LAYOUT_SIDE)
    cells = cv2.resize(grey.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    relief = (cells - cv2.blur(cells, (3, 3))).ravel()
    return np.searchsorted(np.sort(relief), relief).astype(np.uint8)


def _vote(
    image: int, points: Keypoints, source: Ints, target: Ints, owner: Ints
) -> list[tuple[int, Proposal]]:
    """Let each match of one image count the matches that fit its transform."""
    flipped = points.mirrored[source] != points.mirrored[target]
    key = 2 * owner[target] + flipped
    here = np.where(flipped, points.position[source].conj(), points.position[source])
    heading = np.where(flipped, points.heading[source].conj(), points.heading[source])
    there, turn = points.position[target], points.heading[target] / heading

    # Every two matches that lead to the same image with the same handedness.
    group = np.unique(key, return_inverse=True)[1]
    member = csr_array((np.ones(len(key)), (np.arange(len(key)), group)), (len(key), len(key)))
    a, b = (member @ member.T).nonzero()
    span = here[b] - here[a]
    # A keypoint's size and direction are rough, so the error grows with distance from it.
    agree = abs(there[b] - there[a] - turn[a] * span) < RADIUS + DRIFT * abs(turn[a] * span)
    agree &= abs(turn[b] / turn[a] - 1) < TURN_ERROR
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
