"""Which of a user's columns plays which role, and the outlines written in its cells."""

import re
from collections.abc import Iterator
from pathlib import Path

from lesionflow.datasets import outlines
from lesionflow.datasets.naming import Finder
from lesionflow.datasets.outlines import MaskFile, Outline, Polygon, Unusable
from lesionflow.datasets.source import Source
from lesionflow.datasets.tables import Row, Table, column_key, number, read_table
from lesionflow.errors import UserError

# Within a role, an earlier tier of names outranks a later one.
_NAMES = {
    "file": (
        "file, file name, file path, image file, image file name, image path, path",
        "image, image name, image id, img, scan",
    ),
    "label": ("label", "pathology, diagnosis, class, classification", "histology, result, outcome"),
    "patient": ("patient id, mrn, subject id, pid, patient number, patient no", "patient, subject"),
    "lesion": ("lesion id, lesion number, lesion no, nodule id", "lesion"),
    "side": ("side, laterality",),
    "accession": ("accession, accession number, accession no",),
    "mask": ("mask, mask file, mask file name, mask path, mask name",),
    "box": ("box, bbox, bounding box",),
    "circle": ("circle",),
    "polygon": ("polygon, points, contour",),
}
_CORNERS = (("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"))
_BOXES = (("x", "y", "width", "height"), ("x", "y", "w", "h"))
_CIRCLES = tuple((x, y, r) for x, y in (("x", "y"), ("cx", "cy")) for r in ("radius", "r"))
_EMPTY = ("", "-", "na", "n/a", "nan", "none", "null", "#n/a")

Roles = dict[str, str]
"""Each role that the table has, with its column's key."""


def is_empty(cell: str) -> bool:
    return cell.casefold() in _EMPTY


def read_users_table(path: Path, source: Source) -> tuple[Table, Roles]:
    name = path.resolve().name
    if not path.is_file():
        raise UserError(f"The table {path} does not exist.")
    tiers = {role: [tier.split(", ") for tier in own] for role, own in _NAMES.items()}
    usual = [tiers[role][0][0] for role in tiers]
    usual += [word for own in tiers.values() for tier in own for word in tier]
    expected = [*source.columns.values(), *source.join, *usual]
    table = read_table(path.read_bytes(), name, expected, source.sheet)
    roles: Roles = {role: table.require(column) for role, column in source.columns.items()}
    for role, own in tiers.items():
        for tier in own:
            found = [key for key in map(column_key, tier) if key in table.columns]
            found = [key for key in found if key not in roles.values()]
            if len(found) > 1 and role not in roles:
                both = " and ".join(f"'{table.columns[key]}'" for key in found)
                raise UserError(f"{name} has both {both}. Choose one with --column {role}=NAME.")
            if found:
                roles.setdefault(role, found[0])
    return table, roles


def _numbers(cell: str) -> list[float]:
    return [float(text) for text in re.findall(r"-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?", cell)]


def _shapes(row: Row, roles: Roles) -> Iterator[Outline]:
    def cell(role: str) -> list[list[float]]:
        text = row.cells.get(roles.get(role, ""), "")
        return [] if is_empty(text) else [_numbers(text)]

    def filled(keys: tuple[str, ...]) -> bool:
        return not all(is_empty(row.get(key)) for key in keys)

    def spread(choices: tuple[tuple[str, ...], ...]) -> list[list[float]]:
        """A shape counts as given once it has a position and a size, even if in part."""
        given = [keys for keys in choices if filled(keys[:2]) and filled(keys[2:])]
        return [[number(row.get(key)) for key in keys] for keys in given[:1]]

    for x, y, width, height in cell("box") + spread(_BOXES):
        yield outlines.box(x, y, x + width, y + height)
    for left, top, right, bottom in spread(_CORNERS):
        yield outlines.box(left, top, right, bottom)
    for x, y, radius in cell("circle") + spread(_CIRCLES):
        yield outlines.circle(x, y, radius)
    for flat in cell("polygon"):
        yield Polygon(tuple(zip(flat[::2], flat[1::2], strict=True)))


def mask_references(row: Row, roles: Roles) -> list[str]:
    text = row.cells.get(roles.get("mask", ""), "")
    return [] if is_empty(text) else [part.strip() for part in re.split("[;&|]", text)]


def outlines_in(row: Row, roles: Roles, files: Finder) -> list[Outline]:
    """The row's mask files if it names any, else its most detailed shape."""
    masks: list[Outline] = []
    for reference in mask_references(row, roles):
        found = files.find(reference)
        problem = f"row {row.number} names the mask '{reference}', which fits {len(found)} files"
        masks.append(MaskFile(found[0]) if len(found) == 1 else Unusable(problem))
    try:
        return masks or list(_shapes(row, roles))[-1:]
    except ValueError:
        return [Unusable(f"row {row.number} has a box, circle or polygon with unusable numbers")]
