"""Fit the selectors on each fold's training rows, and on all of dev."""

from dataclasses import replace

import numpy as np

from ..methods.chain import apply_chain, fit_chain
from ..methods.data import Batch
from ..methods.sharing import Shared
from ..study.fitting import Report, each_fold
from ..study.layout import RecipePaths
from ..study.model_files import write_state
from ..study.recipe import Recipe
from ..study.samples import FINAL, Samples
from ..study.tensors import stored_rows, write_tensors
from ._runner import run_recipe_stage


def select(paths: RecipePaths, recipe: Recipe) -> None:
    """A fold keeps its selected features but not its fitted state, which can be far larger."""
    paths.select.mkdir(parents=True, exist_ok=True)
    if not recipe.select:
        return
    samples, shared = Samples.read(paths), Shared()

    def fit(fold: int, report: Report) -> None:
        rows = samples.training(fold)
        training = samples.as_training(rows, Batch(stored_rows(paths.extract, rows), {}))
        state = fit_chain(recipe.select, replace(training, lots=samples.lots[rows], shared=shared))
        everything = stored_rows(paths.extract, np.arange(len(samples)))
        write_tensors(paths.select / f"fold{fold}", apply_chain(recipe.select, state, everything))
        if fold == FINAL:
            write_state(paths.select, state)

    each_fold(fit, [*samples.folds(), FINAL], "Selecting")


if __name__ == "__main__":
    run_recipe_stage(select)
