"""Presets, which are built-in recipes with some keys set, and how a recipe is reduced."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Preset(NamedTuple):
    description: str
    recipe: str
    changes: tuple[str, ...] = ()
    """As for `run --set`."""
    paper: bool = False
    """Whether to set the sizes in the recipe's `validate.paper` first."""


def presets() -> dict[str, Preset]:
    return {
        "deep-stack-auto": Preset(
            "deep-stack on the classical detector's masks, as a task with normal images needs.",
            "deep-stack",
            ("mask=classical",),
        ),
    }


def shortfalls(params: dict[str, Any], paper: Sequence[str]) -> list[str]:
    """Each of the paper's sizes that a recipe's params fall below. Removed keys do not count."""
    found = []
    for key, _, wanted in (assignment.partition("=") for assignment in paper):
        node: Any = params
        for name in key.split("."):
            named = {str(n): own for n, own in enumerate(node)} if isinstance(node, list) else node
            node = named.get(name) if isinstance(named, dict) else None
        if isinstance(node, int) and node < int(wanted):
            found.append(f"{key} is {node:,}, not {int(wanted):,}")
    return found
