"""Make each sample's named views."""

from collections.abc import Iterator
from functools import partial

from .. import cluster, hardware, progress
from ..arrays import Tensor
from ..study.cache import Cache
from ..study.code import code_of
from ..study.layout import RecipePaths
from ..study.recipe import Recipe
from ..study.samples import Samples
from ..study.tensors import write_rows
from ._runner import run_recipe_stage

_MOST_KEPT = 2**18  # bytes. Larger views would push features, which cost more, out of the cache.


def _views(paths: RecipePaths, recipe: Recipe, rows: range) -> Iterator[dict[str, Tensor]]:
    samples, steps = Samples.read(paths), recipe.transform
    cache = Cache(paths.cache).for_code(
        Samples.__module__,
        code_of(*(type(step).__module__ for step in recipe.steps_of("transform"))),
        {name: step.model_dump(mode="json") for name, step in steps.items()},
    )

    def views(row: int) -> dict[str, Tensor]:
        key = samples.identity(row)
        if key and (kept := cache.get(key)):
            return kept
        scan = samples.scan(row, recipe.augment)
        made = {name: step.view(scan) for name, step in steps.items()}
        if key and sum(own.nbytes for own in made.values()) <= _MOST_KEPT:
            cache.put(key, made)
        return made

    return hardware.in_threads(views, rows)


def transform(paths: RecipePaths, recipe: Recipe) -> None:
    count = len(Samples.read(paths)) if recipe.transform else 0
    rows = cluster.spread(partial(_views, paths, recipe), count)
    write_rows(paths.transform, progress.track(rows, count, "Views"), count)


if __name__ == "__main__":
    run_recipe_stage(transform)
