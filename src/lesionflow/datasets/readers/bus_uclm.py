"""BUS-UCLM: `images/ABCD_000.png`, colour masks, and INFO.csv. The letters are the patient."""

from lesionflow.datasets import naming
from lesionflow.datasets.files import Files
from lesionflow.datasets.listing import Dataset, Entry, Listing, Reader
from lesionflow.datasets.outlines import MaskFile

_TABLE = "INFO.csv"
_COLUMNS = ("Image", "Label")


def _recognises(files: Files) -> bool:
    names = files.called("images/[a-z][a-z][a-z][a-z]_[0-9][0-9][0-9].png")
    return bool(names and files.called(_TABLE))


def _read(dataset: Dataset) -> Listing:
    listing = Listing()
    table = dataset.own_table(_TABLE, _COLUMNS, listing)
    masks, _ = naming.pair_masks(dataset.files.images)
    finder = naming.Finder(masks)
    for row in table.rows:
        if image := listing.locate(finder, row.get("Image"), row):
            entry = Entry(image, row.get("Label"), naming.stem(image).partition("_")[0])
            entry.outlines = [MaskFile(mask) for mask in masks[image]]
            entry.kept = table.rest(row, *_COLUMNS)
            listing.entries.append(entry)
    return listing


READER = Reader(
    "BUS-UCLM",
    _recognises,
    _read,
    organ="breast",
    modality="ultrasound",
    citation="Vallez et al., Scientific Data 12:242, 2025",
    own_table=_TABLE,
)
