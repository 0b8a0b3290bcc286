"""QAMEBI: `1 Benign Image.bmp` with `1 Benign Mask.tif`, and likewise for malignant lesions."""

import re

from lesionflow.datasets import naming
from lesionflow.datasets.listing import Dataset, Entry, Listing, Reader
from lesionflow.datasets.outlines import MaskFile

_IMAGE = re.compile(r"(?:^|/)(\d+ +(benign|malignant) +)image\.\w+$", re.IGNORECASE)


def _read(dataset: Dataset) -> Listing:
    files = dataset.files
    listing, finder = Listing(used=set(files.called("* Lesion.*"))), naming.Finder(files.images)
    for name in files.images:
        if match := _IMAGE.search(name):
            masks = finder.find(naming.beside(name, f"{match[1]}mask"))
            listing.entries.append(Entry(name, match[2], outlines=[MaskFile(m) for m in masks]))
    return listing


READER = Reader(
    "QAMEBI",
    lambda files: any(map(_IMAGE.search, files.images)),
    _read,
    organ="breast",
    modality="ultrasound",
    citation="Ardakani et al., Computers in Biology and Medicine 152:106438, 2023",
)
