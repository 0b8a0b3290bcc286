"""What an image's header and path say about it."""

from collections.abc import Collection, Sequence

from lesionflow.datasets import naming
from lesionflow.datasets.files import PICTURE_SUFFIXES
from lesionflow.datasets.labels import plain
from lesionflow.datasets.listing import Dataset
from lesionflow.errors import UserError

Facts = dict[str, str]
"""By DICOM keyword, by path field, and by the roles patient, side and accession."""

_TAGS_OF_ROLE = {
    "patient": ("PatientID",),
    "side": ("ImageLaterality", "Laterality"),
    "accession": ("AccessionNumber",),
}
_ALWAYS = ("Modality", "StudyDate", "Manufacturer", "ManufacturerModelName")
_SIDES = {"l": "left", "lt": "left", "left": "left", "r": "right", "rt": "right", "right": "right"}


def side_of(text: str) -> str:
    """'left' or 'right'; anything else is no side."""
    return _SIDES.get(plain(text).removesuffix(" breast").removesuffix(" lobe"), "")


def _header(dataset: Dataset, name: str, tags: Collection[str]) -> Facts:
    if name.lower().endswith(PICTURE_SUFFIXES):
        return {}
    from lesionflow.datasets import dicom

    try:
        with dataset.files.open(name) as stream:
            return dicom.header(stream, tags)
    except UserError:
        return {}  # it is listed as unreadable when it is decoded


def read_facts(dataset: Dataset, names: Sequence[str]) -> dict[str, Facts]:
    """A field of the source's pattern outranks the header."""
    template = dataset.source.pattern
    pattern = naming.path_pattern(template) if template else None
    if pattern and names and not any(map(pattern.search, names)):
        raise UserError(f"The pattern '{template}' matches no image. One is '{names[0]}'.")
    tags = {*_ALWAYS, *dataset.source.join.values(), *sum(_TAGS_OF_ROLE.values(), ())}
    found = {}
    for name in names:
        facts = _header(dataset, name, tags)
        for role, own in _TAGS_OF_ROLE.items():
            facts[role] = next((facts[tag] for tag in own if tag in facts), "")
        if pattern and (match := pattern.search(name)):
            facts |= match.groupdict()
        parts = [*naming.folders(name), *plain(naming.stem(name)).split()]
        sides = set(filter(None, map(side_of, parts)))
        facts["side"] = side_of(facts["side"]) or (sides.pop() if len(sides) == 1 else "")
        found[name] = facts
    return found
