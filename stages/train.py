"""Fit a model per fold and a final one, calibrate it, choose its threshold, and bundle it."""

import shutil

import numpy as np

from .. import __version__, progress
from ..digests import digest
from ..evaluation.calibration import cross_fit, fit_operating_point
from ..inference import bundle
from ..methods.states import nest
from ..study.code import libraries_of
from ..study.familiarity import familiarity_state
from ..study.insights import write_insights
from ..study.layout import RecipePaths
from ..study.model_files import read_state, write_state
from ..study.recipe import Recipe
from ..study.samples import FINAL, Samples
from ..study.tensors import write_tensors
from ..study.training import fit_folds
from ._runner import run_recipe_stage


def train(paths: RecipePaths, recipe: Recipe) -> None:
    """Dev rows are scored by the fold that held them out, and the rest by the final model."""
    samples, settings = Samples.read(paths), recipe.train
    fits, logits = fit_folds(paths, recipe, samples, [*samples.folds(), FINAL])
    dev = np.flatnonzero(samples.fold_of >= 0)
    labels, folds = samples.labels[dev], samples.fold_of[dev]
    point = fit_operating_point(logits[dev], labels, settings.sensitivity)
    probabilities = point.probabilities(logits)
    decisions = point.decide(probabilities)
    probabilities[dev], decisions[dev] = cross_fit(logits[dev], labels, folds, settings.sensitivity)
    write_tensors(paths.train, {"probabilities": probabilities, "decisions": decisions})

    paths.bundle.mkdir(parents=True)
    for asset in (*paths.mask.glob("*.onnx"), *paths.extract.glob("*.onnx")):
        shutil.copyfile(asset, paths.bundle / asset.name)
    earlier = {"mask": read_state(paths.mask), "select": read_state(paths.select)}
    state = nest(earlier | {"familiar": familiarity_state(paths, samples, dev)}) | fits[FINAL].state
    write_state(paths.bundle, state)
    seen = samples.cases.iloc[dev][["image", "region"]].to_numpy().tolist()
    card = bundle.Card(
        name=paths.name,
        recipe=recipe.for_prediction(),
        classes=samples.classes,
        operating_point=point,
        versions={"lesionflow": __version__, **libraries_of(*recipe.modules())},
        training_data=digest(seen, labels, folds),
        not_portable=fits[FINAL].not_portable,
    )
    bundle.seal(paths.bundle, card)
    write_insights(paths, recipe, samples, state, {fold: own.curves for fold, own in fits.items()})
    if card.not_portable:
        progress.note(f"It is benchmarked, but `predict` cannot use it: {card.not_portable}")


if __name__ == "__main__":
    run_recipe_stage(train)
