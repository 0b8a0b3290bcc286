"""Outlines from LabelMe and COCO JSON files."""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from lesionflow.datasets.outlines import Outline, Polygon, Runs, Shape, Unusable, box, circle
from lesionflow.errors import UserError

_MALFORMED = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)


class Annotation(NamedTuple):
    image: str
    """As the file refers to it."""
    label: str
    outline: Outline


def _frame(height: Any, width: Any) -> Shape | None:
    return (int(height), int(width)) if height and width else None


def _labelme(document: dict[str, Any]) -> Iterator[Annotation]:
    frame = _frame(document.get("imageHeight"), document.get("imageWidth"))
    for shape in document["shapes"]:
        points = tuple((float(x), float(y)) for x, y in shape["points"])
        outline: Outline
        match shape.get("shape_type") or "polygon":
            case "polygon":
                outline = Polygon(points, frame)
            case "rectangle":
                across, down = zip(*points, strict=True)
                outline = box(min(across), min(down), max(across), max(down), frame)
            case "circle":
                outline = circle(*points[0], math.dist(*points), frame)
            case "point" | "points" | "line" | "linestrip":
                continue  # pointers and rulers enclose nothing
            case other:
                outline = Unusable(f"LabelMe shapes of the type '{other}' are not supported")
        yield Annotation(str(document.get("imagePath") or ""), str(shape.get("label")), outline)


def _run_lengths(text: str) -> list[int]:
    """COCO packs each count in signed groups of five bits, less the count two places before."""
    counts: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - 48
        value |= (bits & 31) << shift
        shift += 5
        if shift > 64:
            raise ValueError("a run length is too long")
        if not bits & 32:
            value -= (1 << shift) if bits & 16 else 0
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def _coco_outlines(found: dict[str, Any], frame: Shape | None) -> list[Outline]:
    drawn = found.get("segmentation")
    if not drawn:
        x, y, width, height = map(float, found["bbox"])
        return [box(x, y, x + width, y + height, frame)]
    if isinstance(drawn, dict):
        counts, (rows, columns) = drawn["counts"], map(int, drawn["size"])
        lengths = _run_lengths(counts) if isinstance(counts, str) else map(int, counts)
        return [Runs(tuple(lengths), (rows, columns))]
    flats = [list(map(float, flat)) for flat in drawn]
    return [Polygon(tuple(zip(flat[::2], flat[1::2], strict=True)), frame) for flat in flats]


def _coco(document: dict[str, Any]) -> Iterator[Annotation]:
    images = {image["id"]: image for image in document["images"]}
    names = {category["id"]: str(category["name"]) for category in document.get("categories", [])}
    for found in document["annotations"]:
        image = images[found["image_id"]]
        label = names.get(found.get("category_id"), "")
        for outline in _coco_outlines(found, _frame(image.get("height"), image.get("width"))):
            yield Annotation(str(image["file_name"]), label, outline)


def read_annotations(data: bytes) -> list[Annotation]:
    try:
        document = json.loads(data)
        if "shapes" in document:
            return list(_labelme(document))
        if "annotations" in document:
            return list(_coco(document))
    except _MALFORMED as error:
        raise UserError(f"malformed JSON annotations ({error!r:.100})") from error
    raise UserError("neither LabelMe nor COCO")
