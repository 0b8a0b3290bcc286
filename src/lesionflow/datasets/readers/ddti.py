"""DDTI: `<case>.xml` with a TI-RADS grade and JSON polygons, and `<case>_<n>.jpg`."""

import json
import re
from collections import defaultdict
from xml.etree import ElementTree

from lesionflow.datasets.files import Files
from lesionflow.datasets.listing import Dataset, Entry, Listing, Notice, Reader
from lesionflow.datasets.outlines import Outline, Polygon
from lesionflow.errors import UserError

_IMAGE = re.compile(r"(.*?(\d+))_(\d+)\.jpg")
_LABELS = {"2": "benign", "3": "benign"} | dict.fromkeys(("4a", "4b", "4c", "5"), "malignant")
_KEPT = ("age", "sex", "composition", "echogenicity", "margins", "calcifications", "tirads")
_POINTS = re.compile(r'"points"\s*:\s*(\[[^\[\]]*\])')


def _recognises(files: Files) -> bool:
    cases = files.called("[0-9]*.xml")
    return bool(cases) and b"<tirads" in files.read(cases[0])


def regions(svg: str) -> list[Outline]:
    """Every complete list of points, even in JSON that is cut off. Arrows have only two."""
    lists = [json.loads(text) for text in _POINTS.findall(svg)]
    return [
        Polygon(tuple((float(point["x"]), float(point["y"])) for point in points))
        for points in lists
        if len(points) > 2
    ]


def _describe(entries: dict[str, Entry], xml: bytes, listing: Listing) -> None:
    case = ElementTree.fromstring(xml)
    values = {tag: (case.findtext(tag) or "").strip() for tag in _KEPT}
    grade = values["tirads"].lower()
    for entry in entries.values():
        entry.label = _LABELS.get(grade, grade)
        entry.kept = {tag: value for tag, value in values.items() if value}
    for mark in case.iter("mark"):
        svg = (mark.findtext("svg") or "").strip()
        if marked := entries.get(mark.findtext("image") or ""):
            marked.outlines += regions(svg)
            if svg and not svg.endswith("]"):
                detail = "its outlines are cut off; the complete ones are kept"
                listing.notices.append(Notice("partial outline", marked.file, detail))


def _read(dataset: Dataset) -> Listing:
    listing = Listing(
        caveats=[
            "Its labels are radiologists' suspicion, not pathology: TI-RADS 2 and 3 stand as "
            "benign, and 4a to 5 as malignant."
        ]
    )
    cases: dict[str, dict[str, Entry]] = defaultdict(dict)
    for name in dataset.files.images:
        if match := _IMAGE.fullmatch(name):
            cases[f"{match[1]}.xml"][match[3]] = Entry(name, patient=match[2])
    for xml, entries in cases.items():
        listing.used.add(xml)
        listing.entries += entries.values()
        try:
            _describe(entries, dataset.files.read(xml), listing)
        except (UserError, SyntaxError, ValueError, LookupError, TypeError) as error:
            for entry in entries.values():
                entry.reason = f"unreadable case file: {error}"
    return listing


READER = Reader(
    "DDTI",
    _recognises,
    _read,
    organ="thyroid",
    modality="ultrasound",
    citation="Pedraza et al., Proceedings of SPIE 9287, 2015. Open access, with no licence text",
)
