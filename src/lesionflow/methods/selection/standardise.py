"""Zero mean and unit variance."""

from lesionflow.arrays import State
from lesionflow.methods.data import Blocks, Training
from lesionflow.methods.scaling import fit_scaling, scaled
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Selector


class Standardise(Selector):
    """Give every feature zero mean and unit variance on the training rows."""

    def fit(self, training: Training) -> State:
        return nest({name: fit_scaling(block) for name, block in training.batch.blocks.items()})

    def apply(self, state: State, blocks: Blocks) -> Blocks:
        return {name: scaled(part(state, name), block) for name, block in blocks.items()}


STEP = Standardise
