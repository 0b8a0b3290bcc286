"""One fold of a recipe's model: fitting it, and scoring the rows that it did not see."""

from dataclasses import dataclass, replace

import numpy as np

from lesionflow.arrays import Floats, State
from lesionflow.methods.data import Batch
from lesionflow.methods.journal import Curves
from lesionflow.methods.steps import NotPortable, rebalancer
from lesionflow.study.fitting import Report, resumable
from lesionflow.study.layout import RecipePaths
from lesionflow.study.recipe import Recipe
from lesionflow.study.samples import FINAL, Samples
from lesionflow.study.tensors import read_tensors

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Fitted:
    logits: Floats
    """Of `Samples.scored(fold)`."""
    curves: Curves
    state: State
    """Only the final model's."""
    not_portable: str = ""


def model_inputs(paths: RecipePaths, recipe: Recipe, fold: int) -> Batch:
    blocks = read_tensors(paths.select / f"fold{fold}" if recipe.select else paths.extract)
    return Batch(blocks, read_tensors(paths.transform, recipe.model_views()))


def fit_fold(paths: RecipePaths, recipe: Recipe, fold: int, report: Report) -> Fitted:
    samples, batch = Samples.read(paths), model_inputs(paths, recipe, fold)
    model, resample, seed = recipe.train.model, recipe.train.resample, recipe.train.seed
    rows, scored = samples.training(fold), samples.scored(fold)
    training = samples.as_training(rows, batch.take(rows))
    journal = resumable(paths.cache, [*filter(None, (model, resample))], training, report, seed)
    state = model.fit_rebalanced(
        replace(training, journal=journal), rebalancer(resample, seed), seed
    )
    scorer, logits = model.scorer(state), np.zeros((len(scored), len(samples.classes)))
    for start in range(0, len(scored), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        logits[some] = scorer(batch.take(scored[some]))
    if fold != FINAL:
        return Fitted(logits, journal.curves, {})
    try:
        return Fitted(logits, journal.curves, model.exported(state, batch.take(rows[:8])))
    except NotPortable as reason:
        return Fitted(logits, journal.curves, {}, str(reason))
