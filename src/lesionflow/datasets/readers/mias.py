"""mini-MIAS: `mdb001.pgm`, and Info.txt with a row for each lesion."""

import re
from collections import defaultdict

from lesionflow.datasets import naming
from lesionflow.datasets.labels import standard_label, worst
from lesionflow.datasets.listing import Dataset, Entry, Listing, Notice, Reader
from lesionflow.datasets.outlines import Outline, Unusable, circle
from lesionflow.datasets.tables import text_of
from lesionflow.errors import UserError

_SIDE = 1024
_FILM = re.compile(r"mdb\d{3}")


def _lesion(words: list[str]) -> Outline:
    if len(words) < 3 or not all(re.fullmatch("[0-9]{1,4}", word) for word in words[:3]):
        return Unusable("Info.txt gives no centre for a lesion")
    x, y, radius = map(int, words[:3])
    return circle(x, _SIDE - 1 - y, radius, (_SIDE, _SIDE))  # its origin is at the bottom left


def _read(dataset: Dataset) -> Listing:
    files = dataset.files
    tables = files.called("Info.txt")
    if not tables:
        raise UserError("These are mini-MIAS films, but Info.txt with their labels is missing.")
    listing = Listing(used={tables[0]}, caveats=["Its outlines are circles around the lesions."])
    rows = defaultdict(list)
    for line in text_of(files.read(tables[0]), tables[0]).splitlines():
        words = line.split()
        if len(words) >= 3 and _FILM.fullmatch(words[0]):
            rows[words[0]].append(words[1:])
    for name in files.images:
        film = naming.stem(name)
        if not _FILM.fullmatch(film):
            continue
        entry = Entry(name, patient=str((int(film[3:]) + 1) // 2))
        entry.spacing, entry.spacing_frame = (0.2, 0.2), (_SIDE, _SIDE)
        labels = []
        for tissue, kind, *rest in rows.pop(film, []):
            entry.kept = {"tissue": tissue, "abnormality": kind}
            labels.append(standard_label(kind if kind == "NORM" else "".join(rest[:1])))
            entry.outlines += [] if kind == "NORM" else [_lesion(rest[1:])]
        entry.label = worst(labels)
        listing.entries.append(entry)
    listing.notices += [Notice("unmatched row", film, "no such film") for film in rows]
    return listing


READER = Reader(
    "mini-MIAS",
    lambda files: any(_FILM.fullmatch(naming.stem(name)) for name in files.images),
    _read,
    organ="breast",
    modality="mammography",
    citation="Suckling et al., Excerpta Medica 1069, 1994. Research use only",
)
