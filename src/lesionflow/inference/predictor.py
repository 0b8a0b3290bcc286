"""Predicting from image files, through the same steps that trained the model."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from lesionflow import hardware
from lesionflow.arrays import Floats, Grey, Mask, Tensor
from lesionflow.datasets import outlines
from lesionflow.datasets.images import decode_guarded
from lesionflow.datasets.picture import Picture
from lesionflow.datasets.prepare import prepare
from lesionflow.errors import UserError
from lesionflow.inference.bundle import Bundle
from lesionflow.inference.heatmaps import heatmap
from lesionflow.inference.predictions import (
    NO_LESION,
    UNFAMILIAR,
    ImageFile,
    Pictures,
    Prediction,
    Request,
    name_of,
)
from lesionflow.methods.data import Batch, Sample, Scan
from lesionflow.methods.descriptors import describe_lesion
from lesionflow.methods.familiarity import is_familiar, is_ultrasound
from lesionflow.methods.states import part
from lesionflow.methods.steps import Encode, Segmenter, unencoded
from lesionflow.methods.windows import Window
from lesionflow.study.model_files import LEAST_CONFIDENCE, SEGMENTER

_BATCH_ROWS, _BATCH_PIXELS = 32, 10**8


class _Read(NamedTuple):
    image: Grey
    area: Window
    """Where the scan lies in the image."""
    scan: Scan | None
    """None if it is unlike the training data."""

    def placed(self, piece: Tensor | None) -> Tensor | None:
        return None if piece is None else self.area.pasted(piece, self.image.shape)


def _picture(file: ImageFile) -> Picture:
    try:
        return decode_guarded(file if isinstance(file, bytes) else Path(file).read_bytes())
    except OSError as error:
        raise UserError(error.strerror) from error


def _encoding(method: Segmenter, bundle: Bundle) -> Encode:
    if (encoder := method.encoder()) is None:
        return unencoded
    embed = encoder.load(bundle.asset(SEGMENTER), "cpu")
    return lambda samples: list(embed(samples).astype(encoder.kept_as))


def _finder(bundle: Bundle) -> Callable[[Scan], Mask | None] | None:
    """None if the model does not look for lesions, or had no outlines to learn that from."""
    method, state = bundle.card.recipe.mask, part(bundle.state, "mask")
    if not isinstance(method, Segmenter):
        return method.find if method.detects else None
    if not state:
        return None
    (least,) = state.pop(LEAST_CONFIDENCE, [0.0])
    search = method.search(state, _encoding(method, bundle), simulate=False)
    return lambda scan: search(scan).region(scan.pixels.shape, least)


def _polygons(region: Mask, area: Window) -> list[list[list[int]]]:
    lines, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [(line[:, 0] + (area.left, area.top)).tolist() for line in lines]


class Predictor:
    """Runs on the CPU, and needs only the bundle."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self._recipe = bundle, bundle.card.recipe
        self.name, self.classes = bundle.card.name, bundle.card.classes
        self.threshold = bundle.card.operating_point.threshold
        self.outlined = self._recipe.mask.outlined
        self._find, self._familiar = _finder(bundle), part(bundle.state, "familiar")
        self._busy: list[Request] = []
        self.takes_outline = self.outlined or self._find is not None
        self._extractors = {
            name: step.load(bundle.asset(name), "cpu")
            for name, step in self._recipe.extract.items()
        }

    def as_seen(self, scan: Scan, *, redrawn: bool = False) -> Scan | None:
        """With the region that this model uses. None if it is unlike the training data."""
        if self._familiar and not is_familiar(self._familiar, scan.pixels):
            return None
        return scan if redrawn else self.located(scan)

    def located(self, scan: Scan) -> Scan:
        if self.outlined:
            return scan
        bare = replace(scan, region=None)
        return replace(bare, region=self._find(bare)) if self._find else bare

    def _read(self, request: Request) -> _Read:
        picture = _picture(request.image)
        prepared, image, region = prepare(picture), picture.grey(), None
        if request.polygons and not self.takes_outline:
            raise UserError(f"'{self.name}' sees whole images, and has no use for an outline")
        if self.outlined or request.polygons:
            if not (request.masks or request.polygons):
                raise UserError(f"'{self.name}' needs the lesion's outline. Give it with --mask")
            given = request.masks if self.outlined else ()
            masks = {name_of(mask, f"mask {n}"): mask for n, mask in enumerate(given, 1)}
            polygons = [outlines.Polygon(tuple(own)) for own in request.polygons]
            files, shape = [*map(outlines.MaskFile, masks)], Window.of(image).shape
            drawn = outlines.draw([*files, *polygons], shape, lambda name: _picture(masks[name]))
            if not drawn.any():
                raise UserError(f"the mask is empty, and '{self.name}' needs a lesion's outline")
            region = prepared.cut(drawn)
        top, left = prepared.top, prepared.left
        area = Window.of(prepared.pixels).grown(-top, top, -left, left)
        scan = Scan(prepared.pixels, region, picture.spacing)
        return _Read(image, area, self.as_seen(scan, redrawn=bool(request.polygons)))

    def _tried(self, request: Request) -> tuple[Request, _Read | UserError]:
        try:
            return request, self._read(request)
        except UserError as error:
            return request, UserError(f"{request.name}: {error}.")

    def _sample(self, scan: Scan) -> Sample:
        steps = self._recipe.transform.items()
        views = {name: step.view(scan, simulate=False) for name, step in steps}
        return Sample(partial(replace, scan), views)

    def _batch(self, samples: Sequence[Sample]) -> Batch:
        recipe = self._recipe
        blocks = {
            name: self._extractors[name]([step.inputs(own) for own in samples]).astype(step.kept_as)
            for name, step in recipe.extract.items()
        }
        views = {name: np.stack([own.views[name] for own in samples]) for name in recipe.transform}
        return Batch(blocks, views)

    def batch(self, scans: Iterable[Scan]) -> Batch:
        """The views and features of scans that have been `located`. Few scans are held at once."""
        samples = hardware.in_threads(self._sample, scans)
        groups = hardware.in_batches(samples, lambda own: own.scan().pixels.size, _BATCH_PIXELS)
        return Batch.stacked([self._batch(own) for own in groups])

    def logits(self, scans: Sequence[Scan]) -> Floats:
        """Before calibration."""
        return self.bundle.logits(self.batch(scans))

    def _answer(self, read: _Read, scan: Scan, logits: Floats, *, describe: bool) -> Prediction:
        point = self.bundle.card.operating_point
        probabilities = point.probabilities(logits[None])
        predicted, region = self.classes[point.decide(probabilities)[0]], scan.region
        # Finding nothing must not pass for an all-clear, nor hide an alarm.
        if self._find and region is None and predicted not in ("normal", self.classes[-1]):
            predicted = NO_LESION
        # They are words for ultrasound. A bundle from 0.1.0 does not know its modality.
        fitting = region is not None and (is_ultrasound(self._familiar) or not self._familiar)
        describing = self._recipe.extract.values() if fitting else ()
        words = {key: word for step in describing for key, word in step.describe(scan).items()}
        if describe and region is not None and not words and is_ultrasound(self._familiar):
            words = describe_lesion(scan)
        return Prediction(
            file="",
            predicted=predicted,
            probabilities=dict(zip(self.classes, probabilities[0].tolist(), strict=True)),
            descriptors=words or None,
            lesion_found=region is not None if self._find else None,
            outline=_polygons(region, read.area) if self._find and region is not None else None,
        )

    def _pictures(self, read: _Read, sample: Sample, row: Batch) -> Pictures:
        heat = heatmap(self.bundle, sample.scan(), row.blocks)
        return Pictures(read.image, read.placed(sample.scan().region), read.placed(heat))

    def _answers(self, reads: Sequence[_Read], *, pictures: bool) -> Iterator[Prediction]:
        samples = [self._sample(read.scan) for read in reads if read.scan]
        batch = self._batch(samples) if samples else Batch({}, {})
        rows = enumerate(self.bundle.logits(batch) if samples else ())
        for read in reads:
            if not read.scan:
                yield Prediction("", UNFAMILIAR, dict.fromkeys(self.classes, 1 / len(self.classes)))
                continue
            row, logits = next(rows)
            drawn = pictures and self._pictures(read, samples[row], batch.take(np.array([row])))
            answer = self._answer(read, read.scan, logits, describe=pictures)
            yield replace(answer, pictures=drawn or None)

    def predict_many(
        self, requests: Iterable[Request], *, pictures: bool = False
    ) -> Iterator[Prediction | UserError]:
        """In order. An image that cannot be used gives its error, and does not stop the rest."""
        if isinstance(requests, Sequence) and len(requests) == 1:
            yield self.predict_one(requests[0], pictures=pictures)
            return

        def pixels(tried: tuple[Request, _Read | UserError]) -> int:
            return tried[1].image.size if isinstance(tried[1], _Read) else 0

        every = hardware.in_threads(self._tried, requests)
        for some in hardware.in_batches(every, pixels, _BATCH_PIXELS, _BATCH_ROWS):
            reads = [read for _, read in some if isinstance(read, _Read)]
            answers = self._answers(reads, pictures=pictures)
            for request, read in some:
                yield replace(next(answers), file=request.name) if isinstance(read, _Read) else read

    def predict(
        self, image: ImageFile, mask: ImageFile | None = None, *, pictures: bool = False
    ) -> Prediction:
        request = Request(image, [] if mask is None else [mask])
        answer = self.predict_one(request, pictures=pictures)
        if isinstance(answer, UserError):
            raise answer
        return answer

    def predict_one(self, request: Request, *, pictures: bool = False) -> Prediction | UserError:
        """On every core, unless other threads are predicting too."""
        self._busy.append(request)
        token = hardware.ALONE.set(len(self._busy) == 1)
        try:
            if isinstance(read := self._tried(request)[1], UserError):
                return read
            (answer,) = self._answers([read], pictures=pictures)
            return replace(answer, file=request.name)
        finally:
            hardware.ALONE.reset(token)
            self._busy.pop()


def load_model(path: str | os.PathLike[str]) -> Predictor:
    """Load a bundle, such as a study's `results/fusion/bundle`."""
    return Predictor(Bundle.read(Path(path)))
