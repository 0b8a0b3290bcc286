"""Compute each sample's named feature blocks."""

from functools import partial

from .. import progress
from ..inference.bundle import asset_path
from ..methods.data import Sample
from ..methods.steps import Extractor, Inputs
from ..study.cache import Cache
from ..study.extraction import Extraction
from ..study.layout import RecipePaths
from ..study.recipe import Recipe
from ..study.samples import Samples
from ..study.tensors import read_tensors, write_rows
from ._runner import run_recipe_stage


def extract(paths: RecipePaths, recipe: Recipe) -> None:
    samples, views = Samples.read(paths), read_tensors(paths.transform)
    paths.extract.mkdir(parents=True, exist_ok=True)

    def inputs(step: Extractor, row: int) -> Inputs:
        own = {name: view[row] for name, view in views.items()}
        return step.inputs(Sample(partial(samples.scan, row, recipe.augment), own))

    for name, step in recipe.extract.items():
        extraction = Extraction(step, inputs(step, 0), Cache(paths.cache))
        rows = extraction.rows(inputs(step, row) for row in range(len(samples)))
        named = ({name: row} for row in progress.track(rows, len(samples), name))
        write_rows(paths.extract, named, len(samples))
        if extraction.asset:
            asset_path(paths.extract, name).write_bytes(extraction.asset)
        progress.note(f"{name}: computed {extraction.computed:,} of {len(samples):,} samples")
        del extraction, rows, named  # or two networks would be in memory at once


if __name__ == "__main__":
    run_recipe_stage(extract)
