"""Plan synthetic samples from dev images, each recording its parents."""

from dataclasses import replace

from ..methods.data import Synthetic
from ..study.fitting import check_trainable
from ..study.layout import RecipePaths
from ..study.recipe import Recipe
from ..study.samples import FINAL, Samples
from ._runner import run_recipe_stage


def augment(paths: RecipePaths, recipe: Recipe) -> None:
    """Each step plans from the dev images and from what the steps before it planned."""
    plans: list[tuple[int, Synthetic]] = []
    samples = Samples.planned(paths, plans)
    check_trainable(samples.labels, samples.fold_of, samples.classes, recipe.track)
    for position, step in enumerate(recipe.augment):
        dev = samples.training(FINAL)
        for plan in step.plan(samples.as_pool(dev, recipe.augment)):
            plans.append((position, replace(plan, parents=tuple(dev[list(plan.parents)].tolist()))))
        samples = Samples.planned(paths, plans)
    samples.write()


if __name__ == "__main__":
    run_recipe_stage(augment)
