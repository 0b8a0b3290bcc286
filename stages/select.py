"""Fit the selectors on each fold's training rows, and on all of dev."""

from ..methods.chain import apply_chain, fit_chain
from ..methods.data import Batch, Training
from ..study.cache import to_bytes
from ..study.fitting import each_fold
from ..study.layout import RecipePaths
from ..study.recipe import Recipe
from ..study.samples import FINAL, Samples
from ..study.tensors import read_tensors, write_tensors
from ._runner import run_recipe_stage


def select(paths: RecipePaths, recipe: Recipe) -> None:
    """A fold keeps its selected features but not its fitted state, which can be far larger."""
    paths.select.mkdir(parents=True, exist_ok=True)
    if not recipe.select:
        return
    samples, batch = Samples.read(paths), Batch(read_tensors(paths.extract), {})

    def fit(fold: int) -> None:
        rows = samples.training(fold)
        training = Training(batch.take(rows), samples.labels[rows], samples.classes)
        state = fit_chain(recipe.select, training)
        write_tensors(paths.select / f"fold{fold}", apply_chain(recipe.select, state, batch.blocks))
        if fold == FINAL:
            (paths.select / "state.safetensors").write_bytes(to_bytes(state))

    each_fold(fit, [*samples.folds(), FINAL], "Selecting")


if __name__ == "__main__":
    run_recipe_stage(select)
