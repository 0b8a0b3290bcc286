"""What is asked of a model, and what it answers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lesionflow.arrays import Floats, Grey, Mask

ImageFile = str | os.PathLike[str] | bytes
"""A path, or a file's content."""

NO_LESION = "no lesion found"
UNFAMILIAR = "unlike the training data"


def name_of(file: ImageFile, otherwise: str) -> str:
    return otherwise if isinstance(file, bytes) else os.fspath(file)


@dataclass(frozen=True)
class Request:
    image: ImageFile
    masks: Sequence[ImageFile] = ()
    polygons: Sequence[Sequence[tuple[float, float]]] = ()
    """An outline in x and y. Unlike masks, it also overrules a model that finds its own."""

    @property
    def name(self) -> str:
        return name_of(self.image, "image")


class Pictures(NamedTuple):
    """Each of the file's own size."""

    image: Grey
    outline: Mask | None
    heatmap: Floats | None
    """From 0 to 1: how much each part looks like a lesion of the positive class."""


@dataclass(frozen=True)
class Prediction:
    file: str
    predicted: str
    """A class, `NO_LESION` or `UNFAMILIAR`."""
    probabilities: dict[str, float]
    """Even, for an unfamiliar image."""
    descriptors: dict[str, str] | None = None
    lesion_found: bool | None = None
    """Only where the model looks for the lesion. Without one, it scores the whole image."""
    outline: list[list[list[int]]] | None = None
    """What it found, as polygons of x and y in the file's pixels."""
    pictures: Pictures | None = field(default=None, repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if v is not None and k != "pictures"}
