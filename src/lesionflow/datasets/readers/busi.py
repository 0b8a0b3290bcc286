"""BUSI: class folders of `benign (1).png`, with `_mask` files beside them."""

import re

from lesionflow.datasets.files import Files
from lesionflow.datasets.listing import Reader
from lesionflow.datasets.readers import folder

_MASK = re.compile(r"(^|/)(benign|malignant|normal) \(\d+\)_mask\.png$")


def _recognises(files: Files) -> bool:
    return any(map(_MASK.search, files.images))


READER = Reader(
    "BUSI",
    _recognises,
    folder.read,
    organ="breast",
    modality="ultrasound",
    citation="Al-Dhabyani et al., Data in Brief 28:104863, 2020. CC0 or CC BY 4.0",
)
