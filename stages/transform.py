"""Make each sample's named views."""

from collections.abc import Iterator
from functools import partial

from .. import cluster, hardware, progress
from ..arrays import Tensor
from ..study.layout import RecipePaths
from ..study.recipe import Recipe
from ..study.samples import Samples
from ..study.tensors import write_rows
from ._runner import run_recipe_stage


def _views(paths: RecipePaths, recipe: Recipe, rows: range) -> Iterator[dict[str, Tensor]]:
    samples = Samples.read(paths)

    def views(row: int) -> dict[str, Tensor]:
        scan = samples.scan(row, recipe.augment)
        return {name: step.view(scan) for name, step in recipe.transform.items()}

    return hardware.in_threads(views, rows)


def transform(paths: RecipePaths, recipe: Recipe) -> None:
    count = len(Samples.read(paths)) if recipe.transform else 0
    rows = cluster.spread(partial(_views, paths, recipe), count)
    write_rows(paths.transform, progress.track(rows, count, "Views"), count)


if __name__ == "__main__":
    run_recipe_stage(transform)
