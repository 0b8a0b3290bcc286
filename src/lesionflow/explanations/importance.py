"""How much a model leans on each of its inputs, by swapping that input between images."""

from collections.abc import Iterator

import numpy as np

from lesionflow.arrays import Floats
from lesionflow.inference.bundle import Bundle
from lesionflow.methods.data import Batch

MOST_NAMED = 100
"""A block with more named features is measured only as a whole."""


def _swapped_blocks(bundle: Bundle, batch: Batch) -> Iterator[tuple[str, Batch]]:
    for name, block in batch.blocks.items():
        yield name, Batch(batch.blocks | {name: np.roll(block, 1, 0)}, batch.views)
    for name in bundle.card.recipe.model_views():
        yield (
            f"view {name}",
            Batch(batch.blocks, batch.views | {name: np.roll(batch.views[name], 1, 0)}),
        )


def _swapped_features(bundle: Bundle, batch: Batch) -> Iterator[tuple[str, Batch]]:
    for block, step in bundle.card.recipe.extract.items():
        for column, name in enumerate(step.names() if len(step.names()) <= MOST_NAMED else ()):
            values = batch.blocks[block].copy()
            values[:, column] = np.roll(values[:, column], 1)
            yield f"{block}: {name}", Batch(batch.blocks | {block: values}, batch.views)


def importance(bundle: Bundle, batch: Batch) -> tuple[dict[str, float], dict[str, float]]:
    """Of blocks and of features, from the largest down. The rows must be in a random order."""

    def probability(rows: Batch) -> Floats:
        return bundle.card.operating_point.probabilities(bundle.logits(rows))[:, -1]

    def moves(variants: Iterator[tuple[str, Batch]]) -> dict[str, float]:
        found = {
            name: round(float(abs(probability(own) - usual).mean()), 6) for name, own in variants
        }
        return dict(sorted(found.items(), key=lambda own: -own[1]))

    usual = probability(batch)
    return moves(_swapped_blocks(bundle, batch)), moves(_swapped_features(bundle, batch))
