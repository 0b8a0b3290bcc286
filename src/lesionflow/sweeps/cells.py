"""From a grid to its cells, each with checked params."""

import copy
import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from lesionflow.cohort.settings import Merge
from lesionflow.errors import UserError, counted, suggest
from lesionflow.schema import explain
from lesionflow.study.params import Params
from lesionflow.study.params_file import assign, built_in_recipe
from lesionflow.study.presets import shortfalls
from lesionflow.study.recipe import RECIPE_STAGES, Recipe
from lesionflow.sweeps.grid import Changes, Request, sweep_presets

_MOST_TRIALS = 20_000
_SIDES = {"seed", "test_fraction", "column", "test_from", "date_column", "date_format"}


@dataclass(frozen=True)
class Cell:
    levels: dict[str, str]
    """What it takes on each axis."""
    name: str
    """Its recipe's."""
    changes: Changes
    merge: Merge
    recipe: Recipe
    folds: int
    reduced: bool
    leak: str = ""
    """The flaw that it commits on purpose."""

    @property
    def title(self) -> str:
        return ", ".join(f"{axis}={level}" for axis, level in self.levels.items()) or self.name

    @property
    def kind(self) -> str:
        track = "outlined" if self.leak == "empty-masks" else self.recipe.track
        return ", ".join([track, *["reduced"] * self.reduced, *["LEAKY"] * bool(self.leak)])


@dataclass(frozen=True)
class Trial:
    """One cross-validation of a cell."""

    number: int
    """The cell's, from 1."""
    cell: Cell
    seed: int
    repeat: int

    @property
    def title(self) -> str:
        """Without a param's value, which could name a file or a patient."""
        leaky = "LEAKY " * bool(self.cell.leak)
        return f"{leaky}cell {self.number}, seed {self.seed}, repeat {self.repeat}"

    @property
    def recipe(self) -> Recipe:
        own = self.cell.recipe
        return own.model_copy(update={"train": own.train.model_copy(update={"seed": self.seed})})


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _levels(axis: str, given: Any) -> dict[str, Changes]:
    if isinstance(given, dict):
        return {str(name): changes or {} for name, changes in given.items()}
    if axis.startswith("merge.exclude"):  # the rules may list patients, and levels reach MLflow
        return {f"rules {number}": {axis: value} for number, value in enumerate(given, 1)}
    return {as_text(value): {axis: value} for value in given}


def _parts(key: str, name: str) -> list[str]:
    parts = key.split(".")
    parts = parts[2:] if parts[:2] == ["recipes", name] and parts[2:] else parts
    if parts[0] not in (known := ["merge", *RECIPE_STAGES]):
        raise UserError(f"A sweep cannot vary '{key}'. {suggest(parts[0], [*known, 'recipe'])}")
    if parts[:2] == ["train", "adapt"]:
        raise UserError(f"A sweep scores only dev, which {key} does not touch. Use `run`.")
    return parts if parts[0] == "merge" else ["recipes", name, *parts]


def _cell(study: Params, request: Request, levels: dict[str, str], changes: Changes) -> Cell:
    name = changes.pop("recipe", None) or request.grid.recipe
    if name is None and len(study.recipes) != 1:
        raise UserError(
            f"Name the recipe to sweep, a YAML file or a preset: {', '.join(sweep_presets())}."
        )
    name = str(name or next(iter(study.recipes)))
    base = study.recipes.get(name) or built_in_recipe(name, [*study.recipes, *sweep_presets()])
    tree = study.model_dump(mode="json", exclude={"recipes", "explain"})
    tree["recipes"] = {name: base.model_dump(mode="json")}
    for key, value in changes.items():
        assign(tree, _parts(str(key), name), copy.deepcopy(value))
    try:
        params = Params.model_validate(tree)
    except ValidationError as error:
        where = ", ".join(f"{axis}={level}" for axis, level in levels.items())
        raise UserError(f"The sweep{where and ' at '}{where}: {explain(error)}") from error
    splits, recipe = params.merge.splits, params.recipes[name]
    if splits.model_dump(include=_SIDES) != study.merge.splits.model_dump(include=_SIDES):
        raise UserError(
            "The sweep would move the test split, and so train on the study's test images. For "
            "repeated k-fold, use --repeats, which deals only dev into new folds."
        )
    if request.grid.repeats > 1 and (splits.by_source or splits.fold_column):
        raise UserError("The folds are stated in merge.splits, so --repeats cannot deal others.")
    sources = sum(not source.external for source in study.sources.values())
    short = shortfalls(recipe.model_dump(mode="json"), recipe.validation.paper)
    leaky = request.preset and levels.get("protocol") == "leaky"
    return Cell(
        *(levels, name, changes, params.merge, recipe),
        folds=sources if splits.by_source else splits.folds,
        reduced=request.reduced or bool(short),
        leak=levels["flaw"] if leaky else "",
    )


def cells_of(study: Params, request: Request) -> list[Cell]:
    """A level's changes come after the common ones, and so win."""
    grid = request.grid
    axes = {axis: _levels(axis, given) for axis, given in grid.grid.items()}
    count = math.prod(map(len, axes.values())) * grid.seeds * grid.repeats
    if count > _MOST_TRIALS:
        raise UserError(
            f"The sweep has {counted(count, 'cross-validation')}, and the limit is "
            f"{_MOST_TRIALS:,}. Use fewer values, seeds or repeats."
        )
    if count == 1 and not axes:
        raise UserError("There is nothing to sweep. Give --grid KEY=A,B, --seeds or --repeats.")
    if both := sorted(axes.keys() & grid.changes.keys()):
        raise UserError(f"{both[0]} is both set and varied. Give its values with --grid alone.")
    cells = []
    for chosen in itertools.product(*axes.values()):
        levels, changes = dict(zip(axes, chosen, strict=True)), dict(grid.changes)
        for axis, level in levels.items():
            changes |= axes[axis][level]
        cells.append(_cell(study, request, levels, changes))
    return cells


def trials_of(cells: list[Cell], request: Request) -> Iterator[Trial]:
    for number, cell in enumerate(cells, 1):
        for repeat, step in itertools.product(
            range(request.grid.repeats), range(request.grid.seeds)
        ):
            yield Trial(number, cell, (cell.recipe.train.seed + step) % 2**32, repeat)
