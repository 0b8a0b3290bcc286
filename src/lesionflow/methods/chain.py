"""Running a recipe's selectors one after another, in training and in prediction."""

from collections.abc import Sequence

import numpy as np

from lesionflow.arrays import State
from lesionflow.methods.data import Blocks, Training
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Learned, Selector


def _readable(step: Selector, blocks: Blocks) -> Blocks:
    return blocks if step.streams else {name: np.asarray(own) for name, own in blocks.items()}


def fit_chain(steps: Sequence[Selector], training: Training) -> State:
    learned: list[Learned] = []
    for step in steps:
        blocks = learned[-1].blocks() if learned else training.batch.blocks
        learned.append(step.learn(training.with_blocks(_readable(step, blocks))))
    states, used = {}, None
    for position, step in reversed(list(enumerate(steps))):
        states[str(position)] = state = learned[position].state(used)
        used = step.columns_used(state)
    return nest(states)


def apply_chain(steps: Sequence[Selector], state: State, blocks: Blocks) -> Blocks:
    for position, step in enumerate(steps):
        blocks = step.apply(part(state, str(position)), _readable(step, blocks))
    return {name: block.astype(np.float32) for name, block in blocks.items()}


def block_importance(steps: Sequence[Selector], state: State) -> dict[str, float]:
    """Each extracted block's share of the importance, where the selectors can trace it back."""
    importance: Blocks = {}
    for position, step in reversed(list(enumerate(steps))):
        importance = step.importance(part(state, str(position)), importance)
    total = sum(own.sum() for own in importance.values())
    return {name: float(own.sum() / total) for name, own in sorted(importance.items()) if total}
