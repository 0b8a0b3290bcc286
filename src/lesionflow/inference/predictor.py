"""Predicting from image files, through the same steps that trained the model."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from lesionflow.datasets import outlines
from lesionflow.datasets.images import decode_guarded
from lesionflow.datasets.picture import Picture
from lesionflow.datasets.prepare import prepare
from lesionflow.errors import UserError
from lesionflow.hardware import in_threads
from lesionflow.inference.bundle import Bundle
from lesionflow.methods.data import Batch, Sample, Scan
from lesionflow.methods.states import part

ImageFile = str | os.PathLike[str] | bytes
"""A path, or a file's content."""

_BATCH_ROWS, _BATCH_PIXELS = 32, 10**8


@dataclass(frozen=True)
class Prediction:
    file: str
    predicted: str
    probabilities: dict[str, float]
    descriptors: dict[str, str] | None = None
    lesion_found: bool | None = None
    """Only where the model looks for the lesion. Without one, it scores the whole image."""


@dataclass(frozen=True)
class Request:
    image: ImageFile
    masks: Sequence[ImageFile] = ()

    @property
    def name(self) -> str:
        return _name(self.image, "image")


def _name(file: ImageFile, otherwise: str) -> str:
    return otherwise if isinstance(file, bytes) else os.fspath(file)


def _picture(file: ImageFile) -> Picture:
    try:
        return decode_guarded(file if isinstance(file, bytes) else Path(file).read_bytes())
    except OSError as error:
        raise UserError(error.strerror) from error


class Predictor:
    """Runs on the CPU, and needs only the bundle."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._recipe = bundle, bundle.card.recipe
        self.name, self.classes = bundle.card.name, bundle.card.classes
        self.threshold = bundle.card.operating_point.threshold
        self.outlined = self._recipe.mask.outlined
        self._find = self._recipe.mask.finder(part(bundle.state, "mask"))
        self._extractors = {
            name: step.load(bundle.asset(name), "cpu")
            for name, step in self._recipe.extract.items()
        }

    def _read(self, request: Request) -> Scan:
        picture = _picture(request.image)
        prepared = prepare(picture)
        scan = Scan(prepared.pixels, None, picture.spacing)
        if not self.outlined:
            return replace(scan, region=self._find(scan))
        if not request.masks:
            raise UserError(f"'{self.name}' needs the lesion's outline. Give it with --mask")
        masks = {_name(mask, f"mask {n}"): mask for n, mask in enumerate(request.masks, 1)}
        shape = picture.pixels.shape[0], picture.pixels.shape[1]
        drawn = outlines.draw([*map(outlines.MaskFile, masks)], shape, lambda n: _picture(masks[n]))
        if not drawn.any():
            raise UserError(f"the mask is empty, and '{self.name}' needs a lesion's outline")
        return replace(scan, region=prepared.cut(drawn))

    def _scan(self, request: Request) -> Scan | UserError:
        try:
            return self._read(request)
        except UserError as error:
            return UserError(f"{request.name}: {error}.")

    def _classify(self, scans: Sequence[Scan]) -> Iterator[Prediction]:
        recipe = self._recipe
        views = [
            {name: step.view(scan, simulate=False) for name, step in recipe.transform.items()}
            for scan in scans
        ]
        samples = [
            Sample(partial(replace, scan), own) for scan, own in zip(scans, views, strict=True)
        ]
        blocks = {
            name: self._extractors[name]([step.inputs(sample) for sample in samples]).astype(
                np.float32
            )
            for name, step in recipe.extract.items()
        }
        stacked = {name: np.stack([own[name] for own in views]) for name in recipe.transform}
        probabilities = self._bundle.probabilities(Batch(blocks, stacked))
        decisions = self._bundle.card.operating_point.decide(probabilities)
        for scan, decision, row in zip(scans, decisions, probabilities.tolist(), strict=True):
            describing = recipe.extract.values() if scan.region is not None else ()
            words = {key: word for step in describing for key, word in step.describe(scan).items()}
            found = scan.region is not None if recipe.mask.detects else None
            shares = dict(zip(self.classes, row, strict=True))
            yield Prediction("", self.classes[decision], shares, words or None, found)

    def predict_many(self, requests: Iterable[Request]) -> Iterator[Prediction | UserError]:
        """In order. An image that cannot be used gives its error, and does not stop the rest."""
        waiting: list[tuple[Request, Scan | UserError]] = []

        def flush() -> Iterator[Prediction | UserError]:
            scans = [scan for _, scan in waiting if isinstance(scan, Scan)]
            answers = self._classify(scans)
            for request, scan in waiting:
                yield replace(next(answers), file=request.name) if isinstance(scan, Scan) else scan
            waiting.clear()

        for read in in_threads(lambda request: (request, self._scan(request)), requests):
            waiting.append(read)
            pixels = sum(scan.pixels.size for _, scan in waiting if isinstance(scan, Scan))
            if len(waiting) == _BATCH_ROWS or pixels > _BATCH_PIXELS:
                yield from flush()
        yield from flush()

    def predict(self, image: ImageFile, mask: ImageFile | None = None) -> Prediction:
        (answer,) = self.predict_many([Request(image, [] if mask is None else [mask])])
        if isinstance(answer, UserError):
            raise answer
        return answer


def load_model(path: str | os.PathLike[str]) -> Predictor:
    """Load a bundle, such as a study's `results/fusion/bundle`."""
    return Predictor(Bundle.read(Path(path)))
