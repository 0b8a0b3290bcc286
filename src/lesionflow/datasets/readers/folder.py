"""A user's own folder: labels from folder names or annotations, masks paired by name."""

from collections import defaultdict
from collections.abc import Mapping

from lesionflow.datasets import naming
from lesionflow.datasets.annotations import read_annotations
from lesionflow.datasets.facts import side_of
from lesionflow.datasets.files import Files
from lesionflow.datasets.labels import SEVERITY, SIDES, standard_label, worst
from lesionflow.datasets.listing import Dataset, Entry, Listing, Notice, Reader
from lesionflow.datasets.outlines import MaskFile
from lesionflow.errors import UserError


def _entry(name: str, own_labels: Mapping[str, str], *, guess: bool) -> Entry:
    """The class is the innermost folder with a label's name; a folder below it is the patient."""
    entry, parts = Entry(name), []
    for folder in naming.folders(name):
        word = naming.without_role(folder)
        if word in SIDES:
            entry.kept["official_split"] = word
        elif word and not side_of(word):
            parts.append((word, folder))
    for position, (word, _) in enumerate(parts):
        # A folder called B or M is as likely to be an initial as a class.
        if word in own_labels or (len(word) > 1 and standard_label(word, own_labels) in SEVERITY):
            below = parts[position + 1 :]
            entry.label, entry.patient = word, below[0][1] if below else ""
    if guess and parts and not entry.label:
        entry.label = parts[-1][0]
    return entry


def _annotate(listing: Listing, files: Files, own_labels: Mapping[str, str]) -> None:
    entries = {entry.file: entry for entry in listing.entries}
    finder, labels = naming.Finder(entries), defaultdict(list)
    for name in files.called("*.json"):
        try:
            annotations = read_annotations(files.read(name))
        except UserError as error:
            listing.notices.append(Notice("unused file", name, str(error)))
            continue
        listing.used.add(name)
        for image, label, outline in annotations:
            last = image.replace("\\", "/").rpartition("/")[2]
            twin = naming.beside(name, naming.stem(name))
            references = (naming.beside(name, image), twin, image, last, naming.stem(name))
            found = next(filter(None, map(finder.find, references)), [])
            if len(found) != 1:
                detail = f"'{image}' fits {len(found)} images"
                listing.notices.append(Notice("unmatched annotation", name, detail))
                continue
            entries[found[0]].outlines.append(outline)
            labels[found[0]].append(standard_label(label, own_labels))
    for name, drawn in labels.items():
        named = standard_label(entries[name].label, own_labels) in SEVERITY
        if not named and (set(drawn) & set(SEVERITY) or not entries[name].label):
            entries[name].label = worst(drawn)


def read(dataset: Dataset) -> Listing:
    own_labels = {standard_label(name): to for name, to in dataset.source.labels.items()}
    paired, orphans = naming.pair_masks(dataset.files.images)
    listing = Listing(notices=[Notice("unmatched mask", name) for name in orphans])
    for name, masks in paired.items():
        entry = _entry(name, own_labels, guess=dataset.table is None)
        entry.outlines = [MaskFile(mask) for mask in masks]
        listing.entries.append(entry)
    _annotate(listing, dataset.files, own_labels)
    return listing


READER = Reader("a folder of images", recognises=lambda files: False, read=read)
