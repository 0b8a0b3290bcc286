"""What a sweep is asked to try: from flags, a YAML file or a preset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, field_validator

from lesionflow.errors import UserError, suggest
from lesionflow.schema import Section, checked_name, explain
from lesionflow.study.params_file import parse_yaml, read_yaml_text, split_assignment
from lesionflow.study.recipe import opening_comments

PRESETS = Path(__file__).parent / "presets"

Changes = dict[str, Any]
"""Values by dotted key, as for `run --set`. The key `recipe` names the recipe to change."""


class Grid(Section):
    recipe: str | None = Field(None, description="The study's recipe, or else the built-in one")
    grid: dict[str, Any] = Field(
        {}, description="Each key with a list of values, or a name with named sets of changes"
    )
    changes: Changes = Field({}, alias="set", description="Changes that every cell gets")
    seeds: int = Field(1, ge=1, le=1000, description="Values of `train.seed` for each cell")
    repeats: int = Field(1, ge=1, le=1000, description="Times that dev is dealt into folds")

    @field_validator("grid")
    @classmethod
    def _has_levels(cls, given: dict[str, Any]) -> dict[str, Any]:
        for key, levels in given.items():
            named = isinstance(levels, dict) and all(
                isinstance(own, dict | None) for own in levels.values()
            )
            if not levels or not (named or isinstance(levels, list)):
                raise ValueError(
                    f"{key} needs a list of values, or names that each have their changes, but "
                    f"has {levels!r:.80}."
                )
        return given


class Request(Section):
    name: str
    grid: Grid
    preset: bool = False
    reduced: bool = False
    """Whether a preset runs below its paper's sizes."""

    def with_flags(
        self, axes: Sequence[str], sets: Sequence[str], name: str | None, **counts: int | None
    ) -> Self:
        """Values for an axis of named levels choose among those."""
        grid, changes = dict(self.grid.grid), dict(self.grid.changes)
        for key, text in (split_assignment("--grid", own) for own in axes):
            values = parse_yaml(f"[{text}]", f"The value of --grid {key}")
            values = values[0] if len(values) == 1 and isinstance(values[0], list) else values
            grid[key] = _chosen(key, grid[key], values) if type(grid.get(key)) is dict else values
        for key, text in (split_assignment("--set", own) for own in sets):
            changes.pop(key, None)  # so that it comes last
            changes[key] = parse_yaml(text, f"The value of {key}")
        given = self.grid.model_dump() | {"grid": grid, "set": changes}
        given |= {key: count for key, count in counts.items() if count is not None}
        try:
            name = checked_name(name or self.name)
        except ValueError as error:
            raise UserError(f"{error} Give the sweep another with --name.") from error
        return self.model_copy(update={"name": name, "grid": _checked(given, "The sweep")})


def _chosen(axis: str, levels: dict[Any, Any], wanted: list[Any]) -> dict[str, Any]:
    named = {str(name): own for name, own in levels.items()}
    for name in map(str, wanted):
        if name not in named:
            raise UserError(f"{axis} has no level '{name}'. {suggest(name, named)}")
    return {name: named[name] for name in map(str, wanted)}


def _checked(given: Any, where: str) -> Grid:
    try:
        return Grid.model_validate(given)
    except ValidationError as error:
        raise UserError(f"{where}: {explain(error)}") from error


def sweep_presets() -> dict[str, str]:
    return opening_comments(PRESETS)


def request_for(what: str | None, *, full: bool) -> Request:
    """`what` is a preset, a YAML file or a recipe. A preset's `full` has its paper's sizes."""
    if what in sweep_presets():
        given = parse_yaml((PRESETS / f"{what}.yaml").read_bytes(), what)
        larger = given.pop("full", {})
        if full:
            given |= larger | {"grid": given["grid"] | larger.get("grid", {})}
        reduced = bool(larger) and not full
        return Request(name=what, grid=_checked(given, what), preset=True, reduced=reduced)
    if full:
        raise UserError(f"--full is for a preset. {suggest(what or '', sweep_presets())}")
    if what and (path := Path(what)).suffix.lower() in (".yaml", ".yml"):
        if not path.is_file():
            raise UserError(f"There is no file {path}. Paths start from your shell's folder.")
        return Request(name=path.stem, grid=_checked(parse_yaml(read_yaml_text(path), what), what))
    return Request(name=what or "sweep", grid=Grid.model_validate({"recipe": what}))
