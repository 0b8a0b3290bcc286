"""Fit a model per fold and a final one, calibrate it, choose its threshold, and bundle it."""

import shutil

import numpy as np
import safetensors.numpy

from .. import __version__
from ..arrays import State
from ..digests import digest
from ..evaluation.calibration import cross_fit, fit_operating_point
from ..inference import bundle
from ..methods.data import Batch, Training
from ..methods.states import nest
from ..study.cache import to_bytes
from ..study.code import libraries_of
from ..study.fitting import each_fold
from ..study.layout import RecipePaths
from ..study.recipe import Recipe
from ..study.samples import FINAL, Samples
from ..study.tensors import read_tensors, write_tensors
from ._runner import run_recipe_stage


def train(paths: RecipePaths, recipe: Recipe) -> None:
    samples, settings, model = Samples.read(paths), recipe.train, recipe.train.model
    views = read_tensors(paths.transform, model.views_used())
    logits = np.zeros((len(samples.cases), len(samples.classes)))

    def fit(fold: int) -> State:
        blocks = read_tensors(paths.select / f"fold{fold}" if recipe.select else paths.extract)
        batch, rows, held_out = Batch(blocks, views), samples.training(fold), samples.held_out(fold)
        training = Training(batch.take(rows), samples.labels[rows], samples.classes)
        if settings.resample:
            training = settings.resample.resample(training, settings.seed)
        state = model.fit(training, settings.seed)
        if fold == FINAL:
            return state
        logits[held_out] = model.scores(state, batch.take(held_out))
        return {}

    states = each_fold(fit, [*samples.folds(), FINAL], "Fitting", threadsafe=model.threadsafe)
    dev = np.flatnonzero(samples.fold_of >= 0)
    labels, folds = samples.labels[dev], samples.fold_of[dev]
    probabilities, decisions = cross_fit(logits[dev], labels, folds, settings.sensitivity)
    write_tensors(paths.train, {"probabilities": probabilities, "decisions": decisions})

    paths.bundle.mkdir(parents=True)
    for asset in paths.extract.glob("*.onnx"):
        shutil.copyfile(asset, paths.bundle / asset.name)
    selected = safetensors.numpy.load_file(paths.select / bundle.STATE) if recipe.select else {}
    state = nest({"select": selected, "model": states[FINAL]})
    (paths.bundle / bundle.STATE).write_bytes(to_bytes(state))
    seen = samples.cases.iloc[dev][["image", "region"]].to_numpy().tolist()
    card = bundle.Card(
        name=paths.name,
        recipe=recipe.for_prediction(),
        classes=samples.classes,
        operating_point=fit_operating_point(logits[dev], labels, settings.sensitivity),
        versions={"lesionflow": __version__, **libraries_of(*recipe.modules())},
        training_data=digest(seen, labels, folds),
    )
    bundle.seal(paths.bundle, card)


if __name__ == "__main__":
    run_recipe_stage(train)
