"""The labels that every source shares, and the ways that people spell them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

PENDING = "pending"
SEVERITY = ("normal", "benign", "abnormal", "malignant")
SIDES = dict.fromkeys(
    ("dev", "train", "training", "trainval", "val", "valid", "validation"), "dev"
) | {"test": "test", "testing": "test", "holdout": "test"}
"""The side that a stated split stands for."""

_SPELLINGS = {
    "normal": ("norm", "normals", "no lesion", "no finding", "healthy"),
    "benign": ("b", "ben", "benigns", "benign without callback"),
    "malignant": ("m", "mal", "malign", "malignants", "cancer", "cancers"),
    PENDING: ("awaiting", "tbd", "tbc", "unproven", "?"),
}
_STANDARD = {spelling: label for label, all_of in _SPELLINGS.items() for spelling in all_of}


def plain(text: str) -> str:
    """Lower case, with single spaces between words. A number keeps its minus sign."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(re.sub(r"_|(?<!^)-|^-(?!\d)", " ", folded.strip()).split()).rstrip(".")


def standard_label(text: str, own: Mapping[str, str] | None = None) -> str:
    """The shared name of a label; an unknown one keeps its words. Numbers are never guessed."""
    word = plain(text)
    word = next((plain(to) for name, to in (own or {}).items() if plain(name) == word), word)
    if re.search(r"\b(pending|awaiting|awaited)\b", word):
        return PENDING
    word = re.sub(r"^(normal|benign|malignant) (case|lesion|tumou?r|nodule)s?$", r"\1", word)
    return _STANDARD.get(word, word)


def label_fault(label: str, task: Collection[str]) -> str:
    """Why an image with this label cannot be used; empty if it can."""
    if fault := {"": "no label", PENDING: "label pending"}.get(label):
        return fault
    return "" if label in SEVERITY or label in task else f"unknown label: {label}"


def worst(labels: Iterable[str]) -> str:
    """The label of an image with these lesions.

    One lesion of unknown nature leaves the image unknown, unless another is malignant.
    """
    distinct = set(labels)
    if SEVERITY[-1] in distinct:
        return SEVERITY[-1]
    if unknown := sorted(distinct - set(SEVERITY)):
        return " and ".join(filter(None, unknown))
    return max(distinct, key=SEVERITY.index, default="")
