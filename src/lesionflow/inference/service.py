"""The HTTP service. It keeps no upload, and writes none to disk."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

import cv2
from fastapi import Depends, FastAPI, File, Form, HTTPException, UploadFile
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError
from starlette.formparsers import MultiPartParser
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from lesionflow import __version__, hardware
from lesionflow.arrays import Tensor
from lesionflow.datasets.images import decode_guarded
from lesionflow.errors import UserError
from lesionflow.inference.guards import Guard
from lesionflow.inference.picture_files import overlay
from lesionflow.inference.predictions import Pictures, Prediction, Request
from lesionflow.inference.predictor import Predictor
from lesionflow.reporting.pages import data_uri
from lesionflow.reporting.thumbnails import scaled_to

MOST_BYTES, MOST_IMAGES = 128 * 2**20, 64
_SHOWN_SIDE = 1400
_PAGE = Path(__file__).parent / "templates"
_POLICY = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; style-src 'unsafe-inline'; "
    "frame-ancestors 'none'"
}
_POLYGONS = TypeAdapter(list[list[tuple[FiniteFloat, FiniteFloat]]])

Result = TypeVar("Result")


@dataclass(frozen=True)
class Served:
    model: Predictor
    version: str


@dataclass
class Shelf:
    """The model may be replaced at any time. A request keeps the one that it started with."""

    served: Served


class About(BaseModel):
    status: str = "ok"
    model: str
    version: str
    classes: tuple[str, ...]
    threshold: float | None
    needs_outline: bool
    takes_outline: bool


class Answer(BaseModel):
    """As `lesionflow predict --json`. An image that cannot be used has only `file` and `error`."""

    file: str
    error: str | None = None
    predicted: str | None = None
    probabilities: dict[str, float] | None = None
    descriptors: dict[str, str] | None = None
    lesion_found: bool | None = None
    outline: list[list[list[int]]] | None = None
    heatmap: str | None = Field(None, description="The scan under its heatmap, as a data URI")
    model: str
    version: str


class Preview(BaseModel):
    picture: str = Field(description="A data URI, of at most 1,400 pixels a side")
    width: int
    height: int


def _small(pixels: Tensor) -> Tensor:
    return scaled_to(min(_SHOWN_SIDE, max(pixels.shape)), pixels)


def _shown(pixels: Tensor) -> str:
    return data_uri(cv2.imencode(".png", pixels)[1].tobytes(), "png")


def _answer(served: Served, name: str, found: Prediction | UserError) -> Answer:
    about = {"file": name, "model": served.model.name, "version": served.version}
    if isinstance(found, UserError):
        return Answer.model_validate(about | {"error": str(found).removeprefix("image: ")})
    answer = Answer.model_validate(found.as_json() | about)
    if found.pictures and found.pictures.heatmap is not None:
        small = Pictures(_small(found.pictures.image), None, _small(found.pictures.heatmap))
        answer.heatmap = _shown(overlay(small)[..., ::-1])
    return answer


def _requests(
    images: list[UploadFile], masks: list[UploadFile], outline: str | None
) -> list[Request]:
    if len(images) > MOST_IMAGES:
        raise HTTPException(413, f"Got {len(images)} images. Send at most {MOST_IMAGES} at once.")
    if (masks and len(masks) != len(images)) or (outline and len(images) > 1):
        raise HTTPException(422, "Send one mask for each image, or one image with its outline.")
    try:
        polygons = _POLYGONS.validate_json(outline or "[]")
    except ValidationError as error:
        raise HTTPException(422, "The outline must be a JSON list of lists of [x, y].") from error
    return [
        Request(image.file.read(), [own.file.read() for own in masks[n : n + 1]], polygons)
        for n, image in enumerate(images)
    ]


def create_app(shelf: Shelf, address: str = "127.0.0.1", token: str | None = None) -> FastAPI:
    # FastAPI's own documentation pages load scripts from the internet.
    app = FastAPI(title="lesionflow", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(RequestBodyLimitMiddleware, MOST_BYTES)
    app.add_middleware(Guard, address, token)
    MultiPartParser.spool_max_size = MOST_BYTES
    secured = [Depends(HTTPBearer(auto_error=False))] if token else []  # for the specification
    # A fixed few threads bound the memory, and leave the health check free to answer.
    workers = ThreadPoolExecutor(hardware.jobs())

    async def worked(work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(workers.submit(work))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "page.html", headers=_POLICY)

    @app.get("/page.js", include_in_schema=False)
    async def script() -> FileResponse:
        return FileResponse(_PAGE / "page.js")

    @app.get("/health")
    async def health() -> About:
        model, version = (served := shelf.served).model, served.version
        return About(
            model=model.name,
            version=version,
            classes=model.classes,
            threshold=model.threshold,
            needs_outline=model.outlined,
            takes_outline=model.takes_outline,
        )

    @app.post("/predict", dependencies=secured, response_model_exclude_none=True)
    async def predict(
        images: Annotated[list[UploadFile], File(description="PNG, JPEG, BMP, TIFF or DICOM")],
        masks: Annotated[list[UploadFile] | None, File(description="One for each image")] = None,
        outline: Annotated[str | None, Form(description="Polygons of [x, y], as JSON")] = None,
        pictures: Annotated[bool, Form(description="Add the heatmap and descriptors")] = False,
    ) -> list[Answer]:
        """One answer for each image, in order. If none can be used, the status is 422."""
        served, requests = shelf.served, _requests(images, masks or [], outline)

        def work() -> list[Answer]:
            found = served.model.predict_many(requests, pictures=pictures)
            return [
                _answer(served, i.filename or "", own) for i, own in zip(images, found, strict=True)
            ]

        answers = await worked(work)
        if all(own.error for own in answers):
            raise HTTPException(422, " ".join(f"{own.file}: {own.error}" for own in answers))
        return answers

    @app.post("/preview", dependencies=secured)
    async def preview(image: UploadFile) -> Preview:
        """The upright grey pixels, in which outlines are given."""

        def work() -> Preview:
            grey = decode_guarded(image.file.read()).grey()
            return Preview(picture=_shown(_small(grey)), width=grey.shape[1], height=grey.shape[0])

        try:
            return await worked(work)
        except UserError as error:
            raise HTTPException(422, f"{image.filename}: {error}.") from error

    return app
