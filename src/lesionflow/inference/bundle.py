"""The bundle: a folder with every fitted step of a model. It holds no code and no pickle."""

import json
import shutil
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from lesionflow.arrays import Floats, State
from lesionflow.digests import digest, file_digest
from lesionflow.errors import UserError
from lesionflow.evaluation.calibration import OperatingPoint
from lesionflow.methods.chain import apply_chain
from lesionflow.methods.data import Batch
from lesionflow.methods.states import part
from lesionflow.methods.steps import Scorer
from lesionflow.study.cache import STATE, read_state
from lesionflow.study.recipe import Recipe
from lesionflow.study.storage import FORMAT, read_document, write_json

SEGMENTER = "_segmenter"
"""Names the segmenter's asset, as no feature block can be named."""
LEAST_CONFIDENCE = "least_confidence"
"""A key of the mask's state, beside the segmenter's own."""


class Card(BaseModel, frozen=True):
    """bundle.json."""

    name: str
    recipe: Recipe
    classes: tuple[str, ...]
    operating_point: OperatingPoint
    versions: dict[str, str]
    training_data: str
    """A hash of the dev images, regions, labels and folds."""
    not_portable: str = ""
    """Why the bundle lacks the model, if it does."""
    calibrated_for: str = ""
    """The site whose cases set the operating point, if dev did not."""
    files: dict[str, str] = {}
    """The hash of each other file."""


def asset_path(folder: Path, block: str) -> Path:
    return folder / f"{block}.onnx"


def read_card(folder: Path) -> Card:
    if not (path := folder / "bundle.json").is_file():
        raise UserError(f"{folder} has no bundle.json. Give a study's results/<recipe>/bundle.")
    card, content = read_document(path, Card), json.loads(path.read_bytes())
    # Bundles from 0.1.0 have no checksum.
    if content.pop("checksum", None) not in (None, digest(content)):
        raise UserError(f"{path} has been altered. Copy the bundle again.")
    return card


def seal(folder: Path, card: Card) -> None:
    """Write the card last, with the hashes of the files already there."""
    files = {path.name: file_digest(path) for path in sorted(folder.iterdir())}
    content = {"format": FORMAT, **card.model_dump(mode="json"), "files": files}
    write_json(folder / "bundle.json", content | {"checksum": digest(content)})


@dataclass(frozen=True)
class Bundle:
    folder: Path
    card: Card
    state: State

    @classmethod
    def read(cls, folder: Path) -> "Bundle":
        card = read_card(folder)
        if card.not_portable:
            raise UserError(
                f"'{card.name}' was benchmarked, but cannot predict: {card.not_portable}"
            )
        present = {path.name: path for path in folder.iterdir() if path.is_file()}
        for name in {STATE, *card.files}:
            if name not in present or file_digest(present[name]) != card.files.get(name):
                raise UserError(f"{folder / name} is missing or altered. Copy the bundle again.")
        return cls(folder, card, read_state(folder))

    def copy_to(self, folder: Path, card: Card | None = None) -> None:
        """Whole or not at all, and with another card if one is given. The folder may be empty."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (draft := Path(scratch, "bundle")).mkdir()
            for name in self.card.files:
                shutil.copyfile(self.folder / name, draft / name)
            seal(draft, card or self.card)
            draft.replace(folder)

    def asset(self, block: str) -> bytes:
        path = asset_path(self.folder, block)
        return path.read_bytes() if path.name in self.card.files else b""

    @cached_property
    def _scorer(self) -> Scorer:
        train, trained = self.card.recipe.train, part(self.state, "model")
        if train.adapt:
            return train.adapt.scorer(train.model, trained, part(self.state, "adapt"))
        return train.model.scorer(trained)

    def logits(self, batch: Batch) -> Floats:
        recipe = self.card.recipe
        blocks = apply_chain(recipe.select, part(self.state, "select"), batch.blocks)
        views = {name: batch.views[name] for name in recipe.model_views()}
        return self._scorer(Batch(blocks, views))
