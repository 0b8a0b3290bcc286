"""BUS-BRA: `Images/bus_0001-l.png`, `Masks/mask_0001-l.png`, and two tables."""

from lesionflow.datasets import naming
from lesionflow.datasets.listing import Dataset, Entry, Listing, Reader
from lesionflow.datasets.outlines import MaskFile

_TABLE = "bus_data.csv"
_COLUMNS = ("ID", "Case", "Pathology")


def _read(dataset: Dataset) -> Listing:
    listing, files = Listing(), dataset.files
    table = dataset.own_table(_TABLE, _COLUMNS, listing)
    folds = {}
    for name in files.called("5-fold-cv.csv"):
        # Only kFold keeps a patient's images together; the valid_k columns do not.
        rows = dataset.inner_table(name, ("ID", "kFold"), listing).rows
        folds = {row.get("ID"): {"official_fold": row.get("kFold")} for row in rows}
    finder = naming.Finder(files.images)
    for row in table.rows:
        if image := listing.locate(finder, row.get("ID"), row):
            entry = Entry(image, row.get("Pathology"), row.get("Case"))
            masks = finder.find(row.get("ID").replace("bus_", "mask_"))
            entry.outlines = [MaskFile(mask) for mask in masks]
            entry.kept = table.rest(row, *_COLUMNS, "Histology", "Width", "Height", "BBOX")
            entry.kept |= folds.get(row.get("ID"), {})
            listing.entries.append(entry)
    return listing


READER = Reader(
    "BUS-BRA",
    lambda files: bool(files.called(_TABLE) or files.called("bus_[0-9][0-9][0-9][0-9]-[lrs].png")),
    _read,
    organ="breast",
    modality="ultrasound",
    citation="Gómez-Flores et al., Medical Physics 51:3110, 2024. CC BY 4.0",
    own_table=_TABLE,
)
