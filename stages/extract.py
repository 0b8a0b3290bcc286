"""Compute each sample's named feature blocks."""

from collections.abc import Iterator
from functools import partial

from .. import cluster, hardware, progress
from ..arrays import Floats
from ..methods.data import Sample
from ..methods.steps import Inputs
from ..study.cache import Cache
from ..study.extraction import Extraction
from ..study.layout import RecipePaths
from ..study.model_files import asset_path
from ..study.recipe import Recipe
from ..study.samples import Samples
from ..study.tensors import read_tensors, write_rows
from ._runner import run_recipe_stage


def _features(
    paths: RecipePaths, recipe: Recipe, name: str, rows: range
) -> Iterator[tuple[Floats, int]]:
    """Each row, with how many have been computed since the last. The first also keeps the asset."""
    step, samples, views = recipe.extract[name], Samples.read(paths), read_tensors(paths.transform)

    def inputs(row: int) -> Inputs:
        own = {name: view[row] for name, view in views.items()}
        return step.inputs(Sample(partial(samples.scan, row, recipe.augment), own))

    extraction, counted = Extraction(step, inputs(0), Cache(paths.cache)), 0
    if extraction.asset and 0 in rows:
        asset_path(paths.extract, name).write_bytes(extraction.asset)
    for row in extraction.rows(hardware.in_threads(inputs, rows)):
        yield row, extraction.computed - counted
        counted = extraction.computed


def _block(
    paths: RecipePaths, recipe: Recipe, name: str, count: int
) -> Iterator[dict[str, Floats]]:
    found, computed = cluster.spread(partial(_features, paths, recipe, name), count), 0
    for row, more in progress.track(found, count, name):
        computed += more
        yield {name: row}
    progress.note(f"{name}: computed {computed:,} of {count:,} samples")


def extract(paths: RecipePaths, recipe: Recipe) -> None:
    paths.extract.mkdir(parents=True, exist_ok=True)
    count = len(Samples.read(paths))
    for name in recipe.extract:
        write_rows(paths.extract, _block(paths, recipe, name, count), count)


if __name__ == "__main__":
    run_recipe_stage(extract)
