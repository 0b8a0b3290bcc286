import cv2
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lesionflow.cohort.duplicates import Pair, describe, find_duplicates
from lesionflow.cohort.screening import find_copies
from lesionflow.digests import digest
from lesionflow.study.cache import Cache


def to_grey(values):
    return np.clip(values, 0, 255).astype(np.uint8)


def scan(seed, side=256):
    """Independent Rayleigh speckle over much the same dark ellipse."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:side, :side] / side - 0.5
    inside = np.hypot(x / rng.uniform(0.22, 0.25), y / rng.uniform(0.15, 0.17)) < 1
    speckle = cv2.GaussianBlur(rng.rayleigh(size=(side, side)), (0, 0), side / 200)
    return to_grey(speckle * np.where(inside, 25, 90))


def rotate(grey, degrees):
    height, width = grey.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    return cv2.warpAffine(grey, matrix, (width, height))


def add_noise(grey, seed=0, sigma=6):
    return to_grey(grey + np.random.default_rng(seed).normal(0, sigma, grey.shape))


def annotate(grey):
    marked = grey.copy()
    for centre in [(70, 128), (186, 128), (128, 88), (128, 168)]:
        cv2.drawMarker(marked, centre, 255, markerSize=12)
    return cv2.putText(marked, "LEFT 10:00", (15, 235), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2)


def on_screen(grey):
    screen = np.pad(annotate(grey), ((60, 20), (20, 120)))
    cv2.putText(screen, "GENERAL HOSPITAL 12L5", (10, 35), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)
    for line in range(12):
        corner = (290, 80 + 20 * line)
        cv2.putText(screen, f"GAIN {line * 7}", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
    return screen


def pairs_in(images, jobs=2):
    return {pair[:2] for pair in find_duplicates([describe(i) for i in images], jobs=jobs)}


EDITS = {
    "crop": lambda g: g[20:190, 60:240],
    "mirror": np.fliplr,
    "upside down": np.flipud,
    "quarter turn": np.rot90,
    "any angle": lambda g: rotate(g, 137),
    "shrink": lambda g: cv2.resize(g, (128, 128), interpolation=cv2.INTER_AREA),
    "enlarge": lambda g: cv2.resize(g, (900, 900)),
    "squeeze": lambda g: cv2.resize(g, (256, 150), interpolation=cv2.INTER_AREA),
    "jpeg": lambda g: cv2.imdecode(cv2.imencode(".jpg", g, [cv2.IMWRITE_JPEG_QUALITY, 30])[1], 0),
    "gamma": lambda g: to_grey(255 * (g / 255) ** 0.5),
    "low contrast": lambda g: to_grey(0.5 * g + 60),
    "sharpen": lambda g: to_grey(2.0 * g - cv2.GaussianBlur(g, (0, 0), 2)),
    "noise": add_noise,
    "calipers and text": annotate,
    "several at once": lambda g: add_noise(annotate(rotate(np.fliplr(g), 20)))[15:, :-30],
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edited_copy_pairs_with_its_original_only(edit):
    assert pairs_in([scan(0), scan(1), scan(2), edit(scan(1))]) == {(1, 3)}


@pytest.mark.parametrize("side", [96, 160, 256])
def test_similar_lesions_do_not_pair_but_their_copies_do(side):
    scans = [scan(seed, side) for seed in range(20)]
    copies = [add_noise(np.fliplr(np.roll(grey, (3, 5), (0, 1)))) for grey in scans[:5]]
    assert pairs_in(scans + copies) == {(i, 20 + i) for i in range(5)}


def test_a_shared_overlay_makes_no_pair():
    screens = [on_screen(scan(seed)) for seed in range(8)]
    assert pairs_in([*screens, add_noise(screens[0], sigma=2)]) == {(0, 8)}


def test_crowds_of_close_copies_form_one_group():
    views = [scan(0), rotate(scan(0), 50)[30:-30, 30:-30], np.flipud(scan(0))[:200, 40:]]
    copies = [add_noise(view, seed, sigma=1) for view in views for seed in range(10)]
    first, second = zip(*pairs_in([*copies, scan(1)]), strict=True)
    _, group = connected_components(coo_array((np.ones(len(first)), (first, second)), (31, 31)))
    assert group.tolist() == [0] * 30 + [1]


def test_crops_that_share_nothing_are_linked_but_not_paired():
    whole = scan(0)
    assert pairs_in([whole, whole[:, :125], whole[:, 131:]]) == {(0, 1), (0, 2)}


def test_pairs_are_ordered_and_independent_of_jobs():
    signatures = [describe(rotate(scan(i % 4, 128), 25 * i)) for i in range(12)]
    pairs = find_duplicates(signatures, jobs=1)
    assert len({pair[:2] for pair in pairs}) == len(pairs) == 12
    assert pairs == sorted(pairs) == find_duplicates(signatures, jobs=4)
    assert all(first < second and 0 < score <= 1 for first, second, score in pairs)


@pytest.mark.parametrize("count", [0, 1, 2])
def test_the_smallest_cohorts_have_no_pairs(count):
    assert pairs_in([scan(seed) for seed in range(count)]) == set()


@pytest.mark.parametrize("grey", [scan(0), scan(0, 16), np.zeros((64, 64), np.uint8)])
def test_identical_images_pair(grey, tmp_path):
    rows = pd.DataFrame({"image": [digest(grey), digest(grey.copy())]})
    assert find_copies(rows, {digest(grey): grey}, Cache(tmp_path)) == [Pair(0, 1, 1.0)]


def test_featureless_images_pair_with_nothing():
    shapes = [(1, 1), (16, 16), (16, 3000), (300, 300)]
    blanks = [np.full(shape, level, np.uint8) for shape in shapes for level in (0, 128, 255)]
    ramps = [to_grey(np.mgrid[:200, :200][0] * slope) for slope in (0.5, 1, 1.2)]
    assert pairs_in([*blanks, *ramps, scan(0, 16), scan(1, 16), scan(2)]) == set()


def test_a_signature_is_small_for_any_image():
    board = np.kron(
        np.indices((40, 48)).sum(axis=0).astype(np.uint8) % 2, np.full((125, 125), 255, np.uint8)
    )
    assert sum(array.nbytes for array in describe(board)) < 70_000
