"""Running a recipe's selectors one after another, in training and in prediction."""

from collections.abc import Sequence

import numpy as np

from lesionflow.arrays import State
from lesionflow.methods.data import Blocks, Training
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Selector


def fit_chain(steps: Sequence[Selector], training: Training) -> State:
    states = {}
    for position, step in enumerate(steps):
        states[str(position)] = state = step.fit(training)
        training = training.with_blocks(step.apply(state, training.batch.blocks))
    return nest(states)


def apply_chain(steps: Sequence[Selector], state: State, blocks: Blocks) -> Blocks:
    for position, step in enumerate(steps):
        blocks = step.apply(part(state, str(position)), blocks)
    return {name: block.astype(np.float32) for name, block in blocks.items()}
