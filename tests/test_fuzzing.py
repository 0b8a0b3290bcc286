"""Damaged input to the parsers gives a result or a `UserError`, and nothing else."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lesionflow import UserError
from lesionflow.study.creation import TEMPLATES
from lesionflow.study.params_file import ParamsFile
from support import dicom, encoded, read, save, scan

PIXELS = scan(0)[0][:20, :20].copy()
IMAGE = encoded(PIXELS)
POINTS = json.dumps([{"points": [{"x": x, "y": y} for x, y in ((1, 1), (9, 1), (9, 9))]}])
SHAPES = [
    {
        "label": "b",
        "shape_type": kind,
        "points": [[1, 1], [9, 1], [9, 9]][: 2 + (kind == "polygon")],
    }
    for kind in ("polygon", "circle", "rectangle")
]
COCO = {
    "images": [{"id": 1, "file_name": "a.png", "height": 20, "width": 20}],
    "annotations": [
        {"image_id": 1, "bbox": [1, 1, 5, 5]},
        {"image_id": 1, "segmentation": [[1, 1, 9, 1, 9, 9]]},
        {"image_id": 1, "segmentation": {"size": [20, 20], "counts": "X6X6"}},
    ],
}
ICS = "LEFT_CC LINES 20 PIXELS_PER_LINE 20 RESOLUTION 50 OVERLAY"
OVERLAY = "PATHOLOGY BENIGN\nBOUNDARY\n2 2 2 2 4 4 6 6 #"
FILM = {"A_0001_1.LEFT_CC.png": IMAGE, "A-0001-1.ics": ICS, "A_0001_1.LEFT_CC.OVERLAY": OVERLAY}
# The first file of each is the one that gets damaged.
SOURCES = {
    "table": {
        "t.csv": "file;label;box;x;y;r;polygon\na.png;B;1 1 5 5;5;5;3;1 1 9 1 9 9",
        "a.png": IMAGE,
    },
    "join": {"t.csv": "patient,side,label\nP1,left,M\nP1,right,B", "P1/left/a.png": IMAGE},
    "LabelMe": {
        "a.json": json.dumps({"shapes": SHAPES, "imageHeight": 20, "imageWidth": 20}),
        "a.png": IMAGE,
    },
    "COCO": {"c.json": json.dumps(COCO), "a.png": IMAGE},
    "DDTI": {
        "1.xml": f"<c><tirads>5</tirads><mark><image>1</image><svg>{POINTS}</svg></mark></c>",
        "1_1.jpg": IMAGE,
    },
    "MIAS": {"Info.txt": "mdb001 G CIRC B 535 425 197\nmdb001 G NORM", "mdb001.png": IMAGE},
    "overlay": {"A_0001_1.LEFT_CC.OVERLAY": OVERLAY} | FILM,
    "ics": {"A-0001-1.ics": ICS} | FILM,
    "DICOM": {"a.dcm": dicom(PIXELS, PatientID="1", WindowCenter=9, WindowWidth=99)},
    "TIFF": {"a.tif": encoded(PIXELS, "TIFF")},
}
TOKENS = [b"", b"0", b"-", b"1e999", b"9" * 30, b"NaN", b"null", b"[]", b"{}", b'"', b",", b"\n"]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 999), st.integers(0, 4), st.sampled_from(TOKENS) | st.binary(max_size=3)
    ),
    min_size=1,
    max_size=3,
)


def damaged(content, edits):
    data = content.encode() if isinstance(content, str) else content
    for position, length, token in edits:
        start = position * len(data) // 1000
        data = data[:start] + token + data[start + length :]
    return data


@pytest.mark.parametrize("kind", SOURCES)
@settings(derandomize=True, max_examples=150, deadline=None)
@given(edits=EDITS)
def test_sources(kind, edits):
    with tempfile.TemporaryDirectory() as name:
        paths = [save(Path(name, file), content) for file, content in SOURCES[kind].items()]
        save(paths[0], damaged(paths[0].read_bytes(), edits))
        try:
            _, loaded = read(Path(name), paths[0] if paths[0].suffix == ".csv" else None)
        except UserError as error:
            assert str(error)
        else:
            (only,) = loaded.values()
            assert only.scan or only.entry.reason


@settings(derandomize=True, max_examples=150, deadline=None)
@given(edits=EDITS)
def test_params(edits):
    with tempfile.TemporaryDirectory() as name:
        path = save(Path(name, "params.yaml"), (TEMPLATES / "params.yaml").read_bytes())
        file = ParamsFile(path)
        file.include_recipe("tiny-net")
        file.save()
        try:
            assert ParamsFile(save(path, damaged(path.read_bytes(), edits))).save().format == 1
        except UserError as error:
            assert "params.yaml" in str(error)
