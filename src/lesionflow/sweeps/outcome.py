"""A sweep's results: what the terminal, the files and MLflow all show."""

from pydantic import BaseModel

from lesionflow.evaluation.comparison.ranking import Axis, CellScore


class Outcome(BaseModel, frozen=True):
    name: str
    leaky: bool
    fits: int
    computed: int
    """Of the fits, those that no earlier sweep had made."""
    cells: list[CellScore]
    """From the best down; in the grid's order if some are leaky."""
    axes: list[Axis]
    best: list[str]
    """The arguments of `run` that train the best cell."""
    failed: dict[str, str]
    notes: list[str]
