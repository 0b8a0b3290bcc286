"""TN3K: `trainval-image`, `test-image` and their masks, with a headless label file for each."""

from lesionflow.datasets import naming
from lesionflow.datasets.listing import Dataset, Entry, Listing, Reader
from lesionflow.datasets.outlines import MaskFile
from lesionflow.datasets.tables import read_table, text_of

_LABELS = {"0": "benign", "1": "malignant"}


def _read(dataset: Dataset) -> Listing:
    listing, files = Listing(), dataset.files
    finder = naming.Finder(files.images)
    for part in ("trainval", "test"):  # file names repeat between the parts
        labels = {}
        for name in files.called(f"label4{part}.csv"):
            listing.used.add(name)
            headed = f"file,label\n{text_of(files.read(name), name)}".encode()
            for row in read_table(headed, name, ("file", "label")).rows:
                image = listing.locate(finder, f"{part}-image/{row.get('file')}", row)
                labels[image] = _LABELS.get(row.get("label"), row.get("label"))
        for image in files.called(f"{part}-image/*.jpg"):
            entry = Entry(image, labels.get(image, ""), kept={"official_split": part})
            masks = finder.find(f"{part}-mask/{naming.stem(image)}")
            entry.outlines = [MaskFile(mask) for mask in masks]
            listing.entries.append(entry)
    return listing


READER = Reader(
    "TN3K",
    lambda files: bool(files.called("trainval-image/*.jpg") or files.called("label4test.csv")),
    _read,
    organ="thyroid",
    modality="ultrasound",
)
