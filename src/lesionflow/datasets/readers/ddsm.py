"""DDSM, with its LJPEG films converted to PNG or TIFF: `.ics` case files and `.OVERLAY` files."""

import itertools
import re

from lesionflow.datasets import naming
from lesionflow.datasets.files import Files
from lesionflow.datasets.labels import standard_label, worst
from lesionflow.datasets.listing import Dataset, Entry, Listing, Reader
from lesionflow.datasets.outlines import Outline, Polygon, Shape, Unusable
from lesionflow.datasets.tables import text_of
from lesionflow.errors import UserError

_FILM = re.compile(r"(?:^|/)([A-D]_\d{4}_\d)\.((LEFT|RIGHT)_(CC|MLO))(\.LJPEG(\.1)?)?\.\w+$")
# Column and row steps of the chain codes, clockwise from up.
_STEPS = ((0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1))


def _boundary(text: str, frame: Shape | None) -> Outline:
    found = re.search(r"BOUNDARY\s+([0-9]{1,5})\s+([0-9]{1,5})\s([0-7\s]+)#", text)
    if not found:
        return Unusable("an abnormality in the overlay has no complete boundary")
    points = itertools.accumulate(
        (_STEPS[int(code)] for code in "".join(found[3].split())),
        lambda point, step: (point[0] + step[0], point[1] + step[1]),
        initial=(int(found[1]), int(found[2])),
    )
    return Polygon(tuple(points), frame)


def read_overlay(text: str, frame: Shape | None) -> tuple[str, list[Outline]]:
    """The film's label, and each abnormality's boundary. Cores lie inside those."""
    lesions = re.split(r"\bPATHOLOGY\s+", text)[1:]
    labels = [standard_label("".join(lesion.split()[:1])) for lesion in lesions]
    return worst(labels), [_boundary(lesion, frame) for lesion in lesions]


def _describe(entry: Entry, view: str, files: Files, listing: Listing) -> None:
    def text(name: str) -> str:
        listing.used.add(name)
        return text_of(files.read(name), name)

    case = text(naming.beside(entry.file, f"{entry.patient.replace('_', '-')}.ics"))
    line = re.search(
        rf"{view} LINES (\d+) PIXELS_PER_LINE (\d+).*?RESOLUTION (\d+\.?\d*) (NON_)?OVERLAY", case
    )
    if not line:
        raise UserError(f"its .ics file does not describe {view}")
    entry.kept = {k.lower(): v for k, v in re.findall(r"\b(PATIENT_AGE|DENSITY) +(\d+)", case)}
    entry.spacing_frame = frame = int(line[1]), int(line[2])
    entry.spacing = (float(line[3]) / 1000,) * 2
    if line[4]:
        entry.label = "normal"
    else:  # a missing overlay must not make the film normal
        overlay = text(naming.beside(entry.file, f"{entry.patient}.{view}.OVERLAY"))
        entry.label, entry.outlines = read_overlay(overlay, frame)


def _read(dataset: Dataset) -> Listing:
    listing = Listing(used=set(dataset.files.called("*.LJPEG")))
    for name in dataset.files.images:
        if match := _FILM.search(name):
            entry = Entry(name, patient=match[1], lesion=match[3])
            listing.entries.append(entry)
            try:
                _describe(entry, match[2], dataset.files, listing)
            except UserError as error:
                entry.reason = f"unreadable case file: {error}"
    if not listing.entries:
        raise UserError(
            "DDSM's LJPEG films need an obsolete decoder. Convert them to PNG or TIFF under the "
            "same names (A_1509_1.RIGHT_CC.png), or use CBIS-DDSM, which holds them as DICOM."
        )
    return listing


READER = Reader(
    "DDSM", lambda files: bool(files.called("[a-d]-*.ics")), _read, "breast", "mammography"
)
