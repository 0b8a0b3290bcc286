"""UDIAT: `original/000001.png`, `GT/000001.png`, and a workbook whose ids have no zeros."""

from lesionflow.datasets import naming
from lesionflow.datasets.files import Files
from lesionflow.datasets.listing import Dataset, Entry, Listing, Reader
from lesionflow.datasets.outlines import MaskFile

_WORKBOOK = "DatasetB.xlsx"


def _recognises(files: Files) -> bool:
    return bool(files.called("original/000*.png") and files.called(_WORKBOOK))


def _read(dataset: Dataset) -> Listing:
    listing = Listing()
    masks, _ = naming.pair_masks(dataset.files.images)
    finder = naming.Finder(masks)
    for row in dataset.own_table(_WORKBOOK, ("Image", "Type"), listing).rows:
        if image := listing.locate(finder, row.get("Image").zfill(6), row):
            outlines = [MaskFile(mask) for mask in masks[image]]
            listing.entries.append(Entry(image, row.get("Type"), outlines=[*outlines]))
    return listing


READER = Reader("UDIAT", _recognises, _read, "breast", "ultrasound", own_table=_WORKBOOK)
