"""The bundle: a folder with every fitted step of a model. It holds no code and no pickle."""

import json
import shutil
import tempfile
from dataclasses import dataclass, replace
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
from lesionflow.study.model_files import STATE, asset_path, read_state
from lesionflow.study.recipe import Recipe
from lesionflow.study.storage import FORMAT, read_document, write_json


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
        there = folder.is_dir()  # It may be a mount or a link, which cannot be replaced.
        with tempfile.TemporaryDirectory(dir=folder if there else folder.parent) as scratch:
            (draft := Path(scratch, "bundle")).mkdir()
            for name in self.card.files:
                shutil.copyfile(self.folder / name, draft / name)
            seal(draft, card or self.card)
            if there:
                for name in (*self.card.files, "bundle.json"):
                    (draft / name).replace(folder / name)
            else:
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

    def unadapted(self) -> "Bundle":
        """For images from anywhere but the site that it was adapted to."""
        train = self.card.recipe.train.model_copy(update={"adapt": None})
        recipe = self.card.recipe.model_copy(update={"train": train})
        return replace(self, card=self.card.model_copy(update={"recipe": recipe}))

    def selected(self, batch: Batch) -> Batch:
        """As the classifier gets it."""
        recipe = self.card.recipe
        blocks = apply_chain(recipe.select, part(self.state, "select"), batch.blocks)
        return Batch(blocks, {name: batch.views[name] for name in recipe.model_views()})

    def logits(self, batch: Batch) -> Floats:
        return self._scorer(self.selected(batch))
