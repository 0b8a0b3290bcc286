"""Gathering what a recipe learned, for the report and MLflow."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lesionflow.arrays import State
from lesionflow.evaluation.summary import Insights, Points
from lesionflow.methods.chain import block_importance
from lesionflow.methods.journal import Curves
from lesionflow.methods.states import part
from lesionflow.study.layout import RecipePaths
from lesionflow.study.recipe import Recipe
from lesionflow.study.samples import FINAL, Samples
from lesionflow.study.storage import read_document, write_document
from lesionflow.study.training import model_inputs

_FILE = "insights.json"


def read_insights(folder: Path) -> Insights:
    return read_document(folder / _FILE, Insights) if (folder / _FILE).exists() else Insights()


def _by_name(curves: Mapping[int, Curves]) -> Curves:
    return {
        f"{name}.{'final' if fold == FINAL else f'fold{fold}'}": values
        for fold, own in curves.items()
        for name, values in own.items()
    }


def write_curves(folder: Path, curves: Mapping[int, Curves]) -> None:
    write_document(folder / _FILE, Insights(epochs=_by_name(curves)))


def write_insights(
    paths: RecipePaths, recipe: Recipe, samples: Samples, state: State, curves: Mapping[int, Curves]
) -> None:
    batch, scatter = model_inputs(paths, recipe, FINAL), []
    features: list[str] = []
    for block, values in sorted(batch.blocks.items()):
        known = () if recipe.select else recipe.extract[block].names()
        features += known or [f"{block} {column}" for column in range(values.shape[1])]
    if recipe.select and recipe.select[-1].plotted and len(features) > 1:
        points = batch.joined()[:, :2].astype(float).round(3)
        splits, labels = samples.cases["split"].to_numpy(), samples.labels[: len(samples.cases)]
        for split, label in sorted(set(zip(splits, labels, strict=True))):
            x, y = points[np.flatnonzero((splits == split) & (labels == label))].T.tolist()
            scatter.append(Points(split=split, label=samples.classes[label], x=x, y=y))
    model = part(state, "model")
    insights = Insights(
        epochs=read_insights(paths.mask).epochs | _by_name(curves),
        importance=block_importance(recipe.select, part(state, "select")),
        rules=recipe.train.model.in_words(model, features, samples.classes),
        scatter=scatter,
    )
    write_document(paths.train / _FILE, insights)
