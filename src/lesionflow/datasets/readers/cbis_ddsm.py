"""CBIS-DDSM, as TCIA or Kaggle gives it. The tables' paths are not on disk; series UIDs join."""

from collections import defaultdict
from collections.abc import Iterable

from lesionflow.datasets import naming
from lesionflow.datasets.images import decode_guarded
from lesionflow.datasets.labels import standard_label, worst
from lesionflow.datasets.listing import Dataset, Entry, Listing, Notice, Reader
from lesionflow.datasets.outlines import MaskFile, Unusable
from lesionflow.datasets.tables import Row
from lesionflow.errors import UserError

_TABLES = "*_case_description_*_set.csv"
_FILM, _CROP, _MASK = "image file path", "cropped image file path", "ROI mask file path"
_SIDE = "left or right breast"
_COLUMNS = ("patient_id", _SIDE, "image view", "pathology", _FILM, _CROP, _MASK)
_KEPT = ("breast density", "image view", "abnormality type", "assessment", "subtlety")


class _Download:
    def __init__(self, dataset: Dataset, listing: Listing) -> None:
        self._files = dataset.files
        self._in_folder = defaultdict(list)
        for name in self._files.images:
            parts = naming.folders(name)
            for depth in {1, min(3, len(parts))}:  # a UID, or TCIA's subject, study and series
                self._in_folder["/".join(parts[-depth:])].append(name)
        self._folder_of = {
            row.get("Series UID"): "/".join(
                row.get("File Location").replace("\\", "/").split("/")[-3:]
            )
            for name in self._files.called("metadata.csv")
            for row in dataset.inner_table(name, ("Series UID", "File Location"), listing).rows
        }

    def series(self, row: Row, *columns: str) -> list[str]:
        uids = {"".join(row.get(column).split("/")[2:3]) for column in columns} - {""}
        folders = uids | {self._folder_of[uid] for uid in uids if uid in self._folder_of}
        return sorted({name for folder in folders for name in self._in_folder.get(folder, [])})

    def _is_mask(self, name: str) -> bool:
        """Names do not tell. In DICOM a crop has 16 bits; in JPEG it has middle greys."""
        if name.lower().endswith(".dcm"):
            from lesionflow.datasets import dicom

            with self._files.open(name) as stream:
                return dicom.header(stream, ["BitsAllocated"]).get("BitsAllocated") == "8"
        sample = decode_guarded(self._files.read(name)).grey()[::4, ::4]
        return bool(((sample > 32) & (sample < 224)).mean() < 0.02 and (sample <= 32).mean() > 0.3)

    def parts(self, row: Row, *, masks: bool) -> list[str]:
        """The row's mask files, or its crop files."""
        found = []
        for name in self.series(row, _CROP, _MASK):
            try:
                found += [name] if self._is_mask(name) == masks else []
            except UserError:
                found.append(name)  # it is listed when it is decoded
        return found


def _entry(file: str, rows: list[tuple[str, Row]]) -> Entry:
    label = worst(standard_label(row.get("pathology")) for _, row in rows)
    row = rows[0][1]
    kept = {column: row.get(column) for column in _KEPT if row.get(column)}
    kept["official_split"] = "test" if all(split == "test" for split, _ in rows) else "train"
    return Entry(file, label, row.get("patient_id"), row.get(_SIDE), kept=kept)


def shared_patients(rows: Iterable[tuple[str, Row]]) -> set[str]:
    """Patients who are in an official training table and an official test table."""
    sides = defaultdict(set)
    for split, row in rows:
        sides[row.get("patient_id")].add(split)
    return {patient for patient, splits in sides.items() if len(splits) > 1}


def _read(dataset: Dataset) -> Listing:
    listing = Listing()
    rows = [
        ("test" if "_test_" in name.rpartition("/")[2] else "train", row)
        for name in dataset.files.called(_TABLES)
        for row in dataset.inner_table(name, _COLUMNS, listing).rows
    ]
    download = _Download(dataset, listing)
    if shared := shared_patients(rows):
        listing.caveats.append(
            f"{len(shared)} patients are in both its official training and test tables. Splitting "
            "by official_split moves them to dev."
        )
    whole = any(download.series(row, _FILM) for _, row in rows)
    if not whole:
        listing.caveats.append("This download has no whole films, so its lesion crops are read.")
    # A film with a mass and a calcification is in both tables, under two series.
    units = defaultdict(list)
    for position, (split, row) in enumerate(rows):
        film = " ".join(row.get(column) for column in _COLUMNS[:3])
        units[film, None if whole else position].append((split, row))
    for (film, _), own in units.items():
        if whole:
            found = sorted({name for _, row in own for name in download.series(row, _FILM)})
        else:
            found = download.parts(own[0][1], masks=False)
        if not found:
            listing.notices.append(Notice("unmatched row", film, "not in this download"))
            continue
        entry = _entry(found[0], own)
        for _, row in own if whole else []:
            masks = [MaskFile(name) for name in download.parts(row, masks=True)]
            entry.outlines += masks or [Unusable("a lesion's mask is not in this download")]
        listing.entries.append(entry)
        listing.used.update(found, *(download.series(row, _CROP, _MASK) for _, row in own))
    return listing


READER = Reader(
    "CBIS-DDSM",
    lambda files: bool(files.called(_TABLES)),
    _read,
    organ="breast",
    modality="mammography",
    citation="Lee et al., Scientific Data 4:170177, 2017. CC BY",
)
