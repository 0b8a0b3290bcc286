"""Fitting a recipe's model for each fold, and scoring the rows that it did not see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lesionflow.arrays import Floats, Ints, State
from lesionflow.errors import UserError
from lesionflow.methods.data import Batch
from lesionflow.methods.journal import Curves
from lesionflow.methods.states import nest
from lesionflow.methods.steps import NotPortable, Scorer, rebalancer
from lesionflow.study.fitting import Report, each_fold, resumable
from lesionflow.study.layout import RecipePaths
from lesionflow.study.recipe import Recipe
from lesionflow.study.samples import FINAL, Samples, at_site
from lesionflow.study.tensors import read_tensors

_ROWS_AT_ONCE = 256
_FEWEST_TO_ADAPT = 10


@dataclass(frozen=True)
class Fitted:
    logits: Floats
    """Of `Samples.scored(fold)`."""
    curves: Curves
    state: State
    """Only the final model's: the parts `model` and, if it is adapted, `adapt`."""
    not_portable: str = ""


def model_inputs(paths: RecipePaths, recipe: Recipe, fold: int) -> Batch:
    blocks = read_tensors(paths.select / f"fold{fold}" if recipe.select else paths.extract)
    return Batch(blocks, read_tensors(paths.transform, recipe.model_views()))


def _score(scorer: Scorer, batch: Batch, rows: Ints) -> Floats | float:
    parts = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
    return np.concatenate([scorer(batch.take(some)) for some in parts]) if len(rows) else 0


def fit_fold(paths: RecipePaths, recipe: Recipe, fold: int, report: Report) -> Fitted:
    samples, batch = Samples.read(paths), model_inputs(paths, recipe, fold)
    model, resample, seed = recipe.train.model, recipe.train.resample, recipe.train.seed
    rows, scored = samples.training(fold), samples.scored(fold)
    if recipe.train.share < 1:
        rows = samples.some_of(rows, recipe.train.share, seed)
    training = samples.as_training(rows, batch.take(rows))
    journal = resumable(paths.cache, [*filter(None, (model, resample))], training, report, seed)
    state = model.fit_rebalanced(
        replace(training, journal=journal), rebalancer(resample, seed), seed
    )
    logits = np.zeros((len(samples.cases), len(samples.classes)))
    logits[scored] = _score(model.scorer(state), batch, scored)
    if fold != FINAL:
        return Fitted(logits[scored], journal.curves, {})
    adapted: State = {}
    if adapt := recipe.train.adapt:
        site = np.flatnonzero(at_site(samples.cases, adapt))
        if len(site) < _FEWEST_TO_ADAPT:
            raise UserError(
                f"train.adapt needs {_FEWEST_TO_ADAPT} eligible images from the external source, "
                f"but it has {len(site)}. Add images, or set train.adapt=none."
            )
        adapted = adapt.fit(model, state, batch.take(rows[rows < len(logits)]), batch.take(site))
        logits[site] = _score(adapt.scorer(model, state, adapted), batch, site)
    try:
        final = nest({"model": model.exported(state, batch.take(rows[:8])), "adapt": adapted})
    except NotPortable as reason:
        return Fitted(logits[scored], journal.curves, {}, str(reason))
    return Fitted(logits[scored], journal.curves, final)


def fit_folds(
    paths: RecipePaths, recipe: Recipe, samples: Samples, folds: Sequence[int]
) -> tuple[dict[int, Fitted], Floats]:
    """The fits, and each case's logits from the fit that held it out."""
    fit, threadsafe = partial(fit_fold, paths, recipe), recipe.train.model.threadsafe
    fits = each_fold(fit, folds, "Fitting", threadsafe=threadsafe)
    logits = np.zeros((len(samples.cases), len(samples.classes)))
    for fold, fitted in fits.items():
        logits[samples.scored(fold)] = fitted.logits
    return fits, logits
