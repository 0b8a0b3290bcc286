"""Finding a study's champion, and changing it by hand."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import UserError
from ..reporting import mlflow_store
from ..schema import checked_name
from ..study.layout import Layout
from ..study.locking import locked
from ..study.params_file import DEFAULT_RECIPE, load_params
from .tracking import reachable

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

    from ..reporting.registry import Registry


def registry_of(layout: Layout) -> "Registry | None":
    """None if nothing has been logged."""
    if not mlflow_store.exists(layout):
        return None
    from ..reporting.registry import Registry

    return Registry(layout)


def candidates(layout: Layout, recipe: str | None) -> list[str]:
    """The named recipe, or else the study's, with those that need no outline first."""
    if recipe:
        try:
            return [checked_name(recipe)]
        except ValueError as error:
            raise UserError(str(error)) from error
    recipes = load_params(layout.params).recipes
    return sorted(recipes, key=lambda name: (recipes[name].mask.outlined, name != DEFAULT_RECIPE))


def _first_champion(registry: "Registry", recipes: list[str]) -> "ModelVersion | None":
    return next(filter(None, map(registry.champion, recipes)), None)


def as_champion(version: "ModelVersion") -> str:
    return f"version {version.version}, the champion"


def _only(layout: Layout, recipe: str | None) -> tuple["Registry", str]:
    """The named recipe, or the one that can be meant."""
    if (registry := registry_of(layout)) is None:
        raise UserError("No model has been registered yet. Run `lesionflow run` first.")
    names = candidates(layout, recipe)
    names = [name for name in names if registry.champion(name)] or names
    if len(names) != 1:
        raise UserError(f"Say which with --recipe. Choices: {', '.join(names) or 'none'}.")
    return registry, names[0]


def roll_back(layout: Layout, recipe: str | None, to: int | None) -> "ModelVersion":
    """The version that is now the champion."""
    from ..inference.bundle import Bundle
    from ..reporting.registry import CHAMPION, DECISION, REPLACED

    with locked(layout), reachable("The champion is unchanged"):
        registry, name = _only(layout, recipe)
        present = registry.champion(name)
        if (number := to or (present and present.tags.get(REPLACED))) is None:
            known = ", ".join(sorted(registry.versions(name), key=int)) or "none"
            raise UserError(
                f"'{name}' has no earlier champion. Choose a version with --to: {known}."
            )
        version = registry.version(name, str(number))
        Bundle.read(registry.bundle(version))
        if present and DECISION not in present.tags:  # or the next round would bring it back
            registry.tag(present, DECISION, "Rolled back.")
        if present and int(version.version) > int(present.version):
            registry.promote(version)
        else:
            registry.name(version, CHAMPION)
        return version


def chosen_bundle(layout: Layout, recipe: str | None, number: int | None) -> tuple[Path, str]:
    """A version's bundle; else the champion's; else the study's own. With its description."""
    from ..study.api import Study

    with reachable("No model was chosen"):
        if number:
            registry, name = _only(layout, recipe)
            return registry.bundle(registry.version(name, str(number))), f"version {number}"
        found = registry_of(layout)
        if found and (champion := _first_champion(found, candidates(layout, recipe))):
            return found.bundle(champion), as_champion(champion)
    return Study(layout.root).bundle(recipe, outlined=False), "as last trained"
