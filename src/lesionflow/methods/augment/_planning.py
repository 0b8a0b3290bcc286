"""Random draws that follow a sample's content, so that adding images keeps the others' copies."""

from collections.abc import Sequence

import numpy as np

from lesionflow.digests import digest


def generator(*key: object) -> np.random.Generator:
    return np.random.default_rng(int(digest(*key), 16))


def in_turn(rows: Sequence[int], keys: Sequence[str], count: int) -> list[tuple[int, int]]:
    """`count` pairs of a row and its copy's number, with every row used before any is reused."""
    order = sorted(rows, key=keys.__getitem__)
    return [(order[turn % len(order)], turn // len(order)) for turn in range(count)]
