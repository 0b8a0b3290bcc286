import cv2
import numpy as np
import pytest

from lesionflow.methods.data import Scan
from lesionflow.methods.masks.classical import _cheapest_loop
from lesionflow.methods.steps import MaskMethod

find = MaskMethod.named("classical").find


def phantom(shape, lesion=True):
    """Speckled tissue between dark fat and dark muscle, and the lesion's mask."""
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    mask = (np.hypot((x - 0.4) / 0.16, (y - 0.42) / 0.11) < 1) & lesion
    grey = np.where(mask | (y < 0.1) | (y > 0.8), 50, 140)
    speckle = np.random.default_rng(0).gamma(16, 1 / 16, shape)
    return (grey * speckle).clip(0, 255).astype(np.uint8), mask


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.mark.parametrize(
    ("shape", "spacing"),
    [((64, 80), None), ((400, 500), None), ((1500, 2000), None), ((100, 500), (0.4, 0.1))],
)
def test_finds_the_lesion_and_not_the_dark_layers(shape, spacing):
    image, mask = phantom(shape)
    found = find(Scan(image, None, spacing))
    assert found.dtype == bool
    assert dice(found, mask) > 0.9


def test_repeats_itself_and_ignores_a_given_region():
    image, mask = phantom((200, 250))
    np.testing.assert_array_equal(find(Scan(image)), find(Scan(image, ~mask)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (8, 3000), (3000, 8), (300, 400)])
@pytest.mark.parametrize("grey", [0, 128, 255])
def test_a_flat_image_has_nothing(shape, grey):
    assert find(Scan(np.full(shape, grey, np.uint8))) is None


def test_speckle_alone_has_nothing():
    assert find(Scan(phantom((600, 500), lesion=False)[0][80:460])) is None


def test_edges_are_linked_across_a_gap():
    track = np.rint(10 + 5 * np.sin(np.arange(90) * 2 * np.pi / 90)).astype(int)
    cost = np.ones((90, 28))
    cost[np.arange(90), track] = 0
    cost[40:46] = 1
    loop = _cheapest_loop(cost)
    assert np.abs(loop - np.roll(loop, 1)).max() == 1
    np.testing.assert_array_equal(np.delete(loop, range(40, 46)), np.delete(track, range(40, 46)))


def test_overlaps_the_outlines_of_busi(real_data):
    scores = []
    for path in sorted((real_data / "busi").rglob("[bm]*_mask.png"))[::16]:
        image = cv2.imread(str(path).replace("_mask.png", ".png"), cv2.IMREAD_GRAYSCALE)
        found = find(Scan(image))
        truth = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) > 0
        scores.append(0 if found is None else dice(found, truth))
    assert np.mean(scores) > 0.5
