import csv

import cv2
import numpy as np
import pytest

from lesionflow.datasets.marks import Marks, find_marks, has_doppler
from lesionflow.datasets.scan_area import crop_to_scan

YELLOW = (255, 255, 0)


def tissue(height=400, width=500):
    noise = np.random.default_rng(0).rayleigh(60, (height, width))
    return cv2.GaussianBlur(noise, (7, 3), 0).clip(0, 255).astype(np.uint8)


def rgb(tint=(1, 1, 1)):
    return (tissue()[..., None] * np.array(tint)).clip(0, 255).astype(np.uint8)


def measured(image, ink=240, marker=cv2.MARKER_CROSS, size=13, thickness=1):
    for point in (150, 150), (300, 170), (220, 100), (210, 230):
        cv2.drawMarker(image, point, ink, marker, size, thickness)
    return image


def labelled(image, text="RT AXILLA", ink=240, scale=0.7):
    return cv2.putText(image, text, (120, 330), cv2.FONT_HERSHEY_SIMPLEX, scale, ink, 2)


def with_flow(image, colour):
    return cv2.ellipse(image, (250, 200), (18, 9), 20, 0, 360, colour, cv2.FILLED)


def with_box(image, slant=0):
    corners = np.array([(120, 80), (380, 80), (380 + slant, 260), (120 + slant, 260)])
    return cv2.polylines(image, [corners], True, (0, 200, 0))


MARKED = {
    "clean": (tissue(), False, False),
    "plus signs": (measured(tissue()), True, False),
    "large plus signs": (measured(tissue(), size=21, thickness=2), True, False),
    "diagonal crosses": (measured(tissue(), marker=cv2.MARKER_TILTED_CROSS), True, False),
    "words": (labelled(tissue()), False, True),
    "two letters": (labelled(tissue(), "LT"), False, True),
    "both": (labelled(measured(tissue())), True, True),
    "enlarged": (labelled(measured(tissue())).repeat(3, axis=0).repeat(3, axis=1), True, True),
    "calcification": (cv2.circle(tissue(), (200, 200), 3, 255, cv2.FILLED), False, False),
    "needle": (cv2.line(tissue(), (0, 80), (300, 200), 255, 3), False, False),
    "white noise": (np.random.default_rng(0).integers(0, 256, (300, 300), np.uint8), False, False),
}

COLOURED = {
    "grey": (rgb(), False),
    "blue tint": (rgb((0.8, 0.95, 1.3)), False),
    "strong sepia": (rgb((1.7, 1.2, 0.6)), False),
    "yellow calipers": (measured(rgb(), YELLOW, thickness=2), False),
    "yellow text": (labelled(rgb(), ink=YELLOW), False),
    "blue banner": (cv2.rectangle(rgb(), (0, 0), (500, 60), (0, 0, 160), cv2.FILLED), False),
    "red flow": (with_flow(rgb(), (220, 30, 0)), True),
    "blue flow": (with_flow(rgb(), (0, 60, 220)), True),
    "flow on a tint": (with_flow(rgb((0.8, 0.95, 1.3)), (220, 30, 0)), True),
    "empty box": (with_box(rgb()), True),
    "steered box": (with_box(rgb(), slant=50), True),
}


@pytest.mark.parametrize(("image", "calipers", "text"), MARKED.values(), ids=MARKED)
def test_calipers_and_text_are_told_apart(image, calipers, text):
    assert find_marks(image) == Marks(calipers, text)


@pytest.mark.parametrize(("image", "expected"), COLOURED.values(), ids=COLOURED)
def test_doppler_is_told_from_other_colour(image, expected):
    assert has_doppler(image) is expected


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 2), (16, 16), (300, 400)])
@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (0, 0, 20), (200, 0, 0)])
def test_a_plain_image_has_no_marks(shape, colour):
    image = np.full((*shape, 3), colour, np.uint8)
    assert not has_doppler(image)
    assert find_marks(image[..., 0]) == Marks(calipers=False, text=False)


def test_flags_agree_with_those_published_for_busi(real_data):
    files = {file.stem: file for file in (real_data / "busi").rglob("*).png")}
    table = (real_data / "busi-curation" / "dataset_comment_list.csv").read_text()
    published, found = [], []
    for row in csv.DictReader(table.splitlines(), delimiter=";"):
        flags = []
        for name in row["Filename"].strip("{}").split("&"):
            colour = cv2.imread(str(files[name]), cv2.IMREAD_COLOR_RGB)
            grey = crop_to_scan(cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)).pixels
            flags.append((*find_marks(grey), has_doppler(colour)))
        found.append(np.any(flags, axis=0))
        published.append([kind in row["Annotation"] for kind in ("measurement", "text", "doppler")])
    hits = np.logical_and(found, published).sum(axis=0)
    assert (hits / np.sum(published, axis=0) >= 0.9).all()
    # The table omits the text of some images, which caps the precision of that flag.
    assert (hits / np.sum(found, axis=0) >= [0.9, 0.8, 0.9]).all()
