"""Keeping several steps' states in one flat mapping."""

from collections.abc import Mapping

from lesionflow.arrays import State


def nest(parts: Mapping[str, State]) -> State:
    return {f"{name}/{key}": array for name, part in parts.items() for key, array in part.items()}


def part(state: State, name: str) -> State:
    prefix = f"{name}/"
    return {key[len(prefix) :]: array for key, array in state.items() if key.startswith(prefix)}
