"""BUSC and Rodrigues: small crops in `originals/<class>/us1.bmp`; BUSC adds parallel masks."""

from lesionflow.datasets.listing import Reader
from lesionflow.datasets.readers import folder

READER = Reader(
    "BUSC or Rodrigues",
    lambda files: bool(files.called("originals/*/us[0-9]*.bmp")),
    folder.read,
    organ="breast",
    modality="ultrasound",
)
