"""What selectors that keep some columns as they are have in common."""

from lesionflow.arrays import Ints, State
from lesionflow.methods.data import Blocks
from lesionflow.methods.steps import Columns, Selector


def by_block(kept: Ints, blocks: Blocks) -> Columns:
    """From columns of the joined blocks to each block's own. A block with none is left out."""
    columns, start = {}, 0
    for name, block in sorted(blocks.items()):
        own = kept[(kept >= start) & (kept < start + block.shape[1])] - start
        start += block.shape[1]
        if own.size:
            columns[name] = own
    return columns


class Subset(Selector):
    """Its state has the kept columns under each block's name."""

    def apply(self, state: State, blocks: Blocks) -> Blocks:
        return {name: block[:, state[name]] for name, block in blocks.items() if name in state}

    def columns_used(self, state: State) -> Columns:
        return {name: columns for name, columns in state.items() if "/" not in name}
