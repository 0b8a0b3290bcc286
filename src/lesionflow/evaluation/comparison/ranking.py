"""Ranking a sweep's cells, and the levels of each of its axes, by cross-validation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import BaseModel

from lesionflow.arrays import Floats
from lesionflow.evaluation.comparison.folds import corrected_t, wilcoxon
from lesionflow.evaluation.comparison.friedman import friedman
from lesionflow.evaluation.comparison.holm import holm
from lesionflow.evaluation.comparison.result import Difference, Ranking
from lesionflow.evaluation.intervals import Estimate, intervals
from lesionflow.evaluation.metrics import Outcomes, auc, macro, metrics
from lesionflow.evaluation.slices import classes_of, outcomes_of

_RESAMPLES = 2000
_MEANS = ("accuracy", "sensitivity", "specificity", "brier")


def outcomes_in(rows: pd.DataFrame) -> Outcomes:
    return outcomes_of(rows, classes_of(rows))


def figures_of(rows: pd.DataFrame) -> dict[str, float]:
    found = metrics(outcomes_in(rows), np.ones((1, len(rows))))
    return {name: float(own[0]) for name, own in found.items() if not np.isnan(own[0])}


@dataclass(frozen=True)
class Tried:
    """A cell's out-of-fold predictions: for each repeat, a table for each seed."""

    number: int
    recipe: str
    track: str
    levels: dict[str, str]
    tables: list[list[pd.DataFrame]]

    @cached_property
    def design(self) -> list[list[object]]:
        """Cells that have the same can be compared fold by fold."""
        return [own[0][["case_id", "label", "fold"]].to_numpy().tolist() for own in self.tables]

    @cached_property
    def fold_areas(self) -> Floats:
        """For each fold of each repeat. Seeds are averaged, since they bring no new cases."""

        def by_fold(rows: pd.DataFrame) -> Floats:
            return macro(auc, outcomes_in(rows), pd.get_dummies(rows["fold"]).to_numpy(float).T)

        areas = np.concatenate([np.mean([*map(by_fold, seeds)], 0) for seeds in self.tables])
        return np.asarray(areas[~np.isnan(areas)])


class CellScore(BaseModel, frozen=True):
    number: int
    recipe: str
    track: str
    levels: dict[str, str]
    n: int
    auc: Estimate
    """The mean over seeds and repeats, with its interval from resampling groups."""
    auc_deviation: float | None
    """Between seeds and repeats."""
    means: dict[str, float | None]
    behind: dict[str, Difference] = {}
    """The best cell minus this one, by `t` and `wilcoxon`, if they share cases and folds."""


class Level(BaseModel, frozen=True):
    name: str
    auc: float
    behind: Difference | None = None


class Axis(BaseModel, frozen=True):
    """Its levels from the best down, compared over the other axes' settings, or else over folds."""

    name: str
    levels: list[Level]
    ranking: Ranking | None


def score(cell: Tried) -> CellScore:
    tables = [rows for seeds in cell.tables for rows in seeds]
    each, figures = [*map(outcomes_in, tables)], pd.DataFrame(map(figures_of, tables))
    means = figures.reindex(columns=_MEANS).mean()

    def mean_area(weights: Floats) -> dict[str, Floats]:
        return {"auc": np.mean([macro(auc, own, weights) for own in each], 0)}

    return CellScore(
        **{key: getattr(cell, key) for key in ("number", "recipe", "track", "levels")},
        n=len(tables[0]),
        auc=intervals(mean_area, each[0].groups, _RESAMPLES, 0)["auc"],
        auc_deviation=figures["auc"].std() if len(tables) > 1 else None,
        means={name: None if np.isnan(means[name]) else means[name] for name in _MEANS},
    )


def ranked(cells: Sequence[Tried]) -> list[CellScore]:
    """From the highest AUC down. Holm's method allows for the tests against the first."""
    (top, best), *rest = sorted(
        ((score(own), own) for own in cells), key=lambda own: -(own[0].auc.value or 0)
    )
    gaps = {
        own.number: best.fold_areas - own.fold_areas for _, own in rest if own.design == best.design
    }
    folds = best.tables[0][0]["fold"].nunique()
    by_t = holm([corrected_t(own, folds) for own in gaps.values()])
    by_ranks = holm([wilcoxon(own) for own in gaps.values()])
    tests = {n: {"t": t, "wilcoxon": w} for n, t, w in zip(gaps, by_t, by_ranks, strict=True)}
    return [top, *(own.model_copy(update={"behind": tests.get(own.number, {})}) for own, _ in rest)]


def _blocks(axis: str, cells: Sequence[Tried], areas: dict[int, float]) -> tuple[pd.DataFrame, str]:
    """A row for each level, and a column for each occasion on which they all met."""
    occasions = [str({**own.levels, axis: ""}) for own in cells]
    names = [own.levels[axis] for own in cells]
    if len(set(occasions)) > 1:
        values = pd.Series([areas[own.number] for own in cells], [names, occasions])
        return values.unstack().dropna(axis=1), "settings"
    alike = all(own.design == cells[0].design for own in cells)
    return pd.DataFrame([own.fold_areas for own in cells if alike], names * alike), "folds"


def axes_of(cells: Sequence[Tried], scores: Sequence[CellScore]) -> Iterator[Axis]:
    areas = {own.number: own.auc.value or 0.0 for own in scores}
    for axis in cells[0].levels:
        blocks, over = _blocks(axis, cells, areas)
        if len(blocks) < 2 or blocks.empty:
            continue
        means = blocks.mean(axis=1).sort_values(ascending=False, kind="stable")
        names, values = list(means.index), blocks.loc[means.index].to_numpy(float)
        tests = [None, *holm([wilcoxon(values[0] - own, over[:-1]) for own in values[1:]])]
        yield Axis(
            name=axis,
            levels=[
                Level(name=name, auc=means[name], behind=test)
                for name, test in zip(names, tests, strict=True)
            ],
            ranking=friedman(names, values).model_copy(update={"over": over})
            if names[2:]
            else None,
        )
