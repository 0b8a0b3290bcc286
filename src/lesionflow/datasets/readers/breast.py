"""BrEaST: `case001.png` with `_tumor` masks, and a workbook with one row a patient."""

from lesionflow.datasets import naming
from lesionflow.datasets.listing import Dataset, Entry, Listing, Notice, Reader
from lesionflow.datasets.outlines import MaskFile
from lesionflow.datasets.tables import number

_WORKBOOK = "BrEaST*clinical*.xlsx"
_COLUMNS = ("Image_filename", "Classification", "CaseID", "Mask_tumor_filename", "Pixel_size")
_GIVEAWAYS = ("Diagnosis", "Verification", "Interpretation")
_MISSING = ("not available", "not applicable")


def _read(dataset: Dataset) -> Listing:
    listing = Listing()
    table = dataset.own_table(_WORKBOOK, _COLUMNS, listing)
    finder = naming.Finder(dataset.files.images)
    for row in table.rows:
        image = listing.locate(finder, row.get("Image_filename"), row)
        if image is None:
            continue
        rest = table.rest(row, *_COLUMNS, *_GIVEAWAYS, "Mask_other_filename")
        entry = Entry(image, row.get("Classification"), row.get("CaseID"))
        entry.kept = {column: value for column, value in rest.items() if value not in _MISSING}
        if mask := row.get("Mask_tumor_filename"):
            entry.outlines = [MaskFile(naming.beside(image, mask))]
        try:
            entry.spacing = (10 * number(row.get("Pixel_size")),) * 2  # from centimetres
        except ValueError as error:
            listing.notices.append(Notice("no spacing", image, str(error)))
        listing.entries.append(entry)
    others = dataset.files.called("case*_other*.png")
    listing.notices += [Notice("unused file", name, "a lesion with no label") for name in others]
    return listing


READER = Reader(
    "BrEaST",
    lambda files: bool(files.called("case[0-9][0-9][0-9]_tumor.png")),
    _read,
    organ="breast",
    modality="ultrasound",
    citation="Pawłowska et al., Scientific Data 11:148, 2024. CC BY 4.0",
    own_table=_WORKBOOK,
)
