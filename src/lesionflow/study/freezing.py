"""Copying a study's present results, and what made them, to where no run will touch them."""

import datetime
import importlib.metadata
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from lesionflow import __version__
from lesionflow.errors import UserError
from lesionflow.schema import checked_name
from lesionflow.study.code import users_code
from lesionflow.study.layout import Layout
from lesionflow.study.params import Params
from lesionflow.study.results import current_explanation
from lesionflow.study.storage import replace_file, write_document


class Frozen(BaseModel, frozen=True):
    """frozen.json."""

    name: str
    date: datetime.date
    recipes: list[str]
    sealed: bool
    lesionflow: str
    python: str
    platform: str


def frozen_folder(layout: Layout, name: str) -> Path:
    try:
        folder = layout.frozen / checked_name(name)
    except ValueError as error:
        raise UserError(str(error)) from error
    if folder.exists() or folder.with_suffix(".dvc").exists():
        raise UserError(
            f"'{name}' is frozen already, and is never overwritten. Choose another name."
        )
    return folder


def _users_modules(layout: Layout, params: Params) -> Iterator[Path]:
    for recipe in params.recipes.values():
        for file in (
            layout.root / own for own in recipe.train.model.files() if own.endswith(".py")
        ):
            modules = (key.removeprefix("import ") for key in users_code(file) if " " in key)
            yield from (Path(f"{file.parent.joinpath(*own.split('.'))}.py") for own in modules)


def _environment() -> str:
    found = {f"{own.name}=={own.version}" for own in importlib.metadata.distributions()}
    return "".join(f"{line}\n" for line in sorted(found, key=str.casefold))


def write_frozen(layout: Layout, params: Params, folder: Path) -> None:
    """The folder appears whole or not at all."""
    inputs = layout.params, layout.root / "dvc.lock", layout.ledger, layout.overrides
    draft = layout.private / "freezing"
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree(layout.results, draft / "results")
    for paths in map(layout.recipe, params.recipes):
        if not current_explanation(paths):
            shutil.rmtree(draft / "results" / paths.name / "explanations", ignore_errors=True)
            (draft / "results" / paths.name / "cost.json").unlink(missing_ok=True)
    for file in filter(Path.exists, inputs):
        replace_file(draft / "inputs" / file.name, file.read_bytes())
    for file in filter(Path.is_file, _users_modules(layout, params)):
        inside = (
            file.relative_to(layout.root) if layout.root in file.resolve().parents else file.name
        )
        replace_file(draft / "inputs" / "code" / inside, file.read_bytes())
    replace_file(draft / "environment.txt", _environment().encode())
    about = Frozen(
        name=folder.name,
        date=datetime.date.today(),
        recipes=list(params.recipes),
        sealed=params.merge.sealed,
        lesionflow=__version__,
        python=platform.python_version(),
        platform=platform.platform(),
    )
    write_document(draft / "frozen.json", about)
    if not (ignored := layout.frozen / ".gitignore").exists():
        replace_file(ignored, b"# The folders name patients. DVC versions them.\n/?*/\n")
    draft.rename(folder)
