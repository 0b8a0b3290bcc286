"""Make each sample's named views."""

from .. import hardware, progress
from ..arrays import Tensor
from ..study.layout import RecipePaths
from ..study.recipe import Recipe
from ..study.samples import Samples
from ..study.tensors import write_rows
from ._runner import run_recipe_stage


def transform(paths: RecipePaths, recipe: Recipe) -> None:
    samples = Samples.read(paths)
    count = len(samples) if recipe.transform else 0

    def views(row: int) -> dict[str, Tensor]:
        scan = samples.scan(row, recipe.augment)
        return {name: step.view(scan) for name, step in recipe.transform.items()}

    rows = progress.track(hardware.in_threads(views, range(count)), count, "Views")
    write_rows(paths.transform, rows, count)


if __name__ == "__main__":
    run_recipe_stage(transform)
