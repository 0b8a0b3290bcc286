"""Plan synthetic samples from dev images, each recording its parents."""

from dataclasses import replace

from ..study.fitting import check_trainable
from ..study.layout import RecipePaths
from ..study.recipe import Recipe
from ..study.samples import FINAL, Samples
from ._runner import run_recipe_stage


def augment(paths: RecipePaths, recipe: Recipe) -> None:
    real = Samples.planned(paths, [])
    check_trainable(real.labels, real.fold_of, real.classes, recipe.track)
    dev = real.training(FINAL)
    plans = [
        (position, replace(plan, parents=tuple(dev[list(plan.parents)].tolist())))
        for position, step in enumerate(recipe.augment)
        for plan in step.plan(real.labels[dev], real.fold_of[dev])
    ]
    Samples.planned(paths, plans).write()


if __name__ == "__main__":
    run_recipe_stage(augment)
