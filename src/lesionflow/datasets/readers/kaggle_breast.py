"""Kaggle's breast ultrasound set: rotated and sharpened copies of BUSI, split by image."""

import re

from lesionflow.datasets import naming
from lesionflow.datasets.listing import Dataset, Listing, Reader
from lesionflow.datasets.readers import folder

_COPY = re.compile(r"(benign|malignant) \(\d+\)(-(rotated\d*|sharpened))+\.\w+$")


def _read(dataset: Dataset) -> Listing:
    listing = folder.read(dataset)
    for entry in listing.entries:
        entry.original = naming.stem(entry.file).partition("-")[0]
    originals = len({entry.original for entry in listing.entries})
    listing.caveats.append(f"Its images are altered copies of {originals:,} BUSI images.")
    return listing


READER = Reader(
    "augmented BUSI from Kaggle",
    lambda files: any(map(_COPY.search, files.images)),
    _read,
    organ="breast",
    modality="ultrasound",
    citation="Copies of Al-Dhabyani et al., Data in Brief 28:104863, 2020",
)
