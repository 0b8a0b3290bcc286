"""Three flawed protocols from the papers, to measure what each adds to a score.

Only the preset `leak` reaches this module. Like every sweep, it sees dev alone and makes no bundle.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from lesionflow.arrays import Tensor
from lesionflow.digests import digest
from lesionflow.study.layout import RecipePaths
from lesionflow.study.packs import PIXELS, Packs, PackWriter
from lesionflow.study.recipe import Recipe
from lesionflow.study.samples import Samples, source_packs
from lesionflow.sweeps.cells import Trial
from lesionflow.sweeps.cohorts import dealt, read_cases, write_tables


class Leak(NamedTuple):
    after: tuple[str, ...]
    """The stages that run soundly first."""
    spoil: Callable[[Trial, RecipePaths, RecipePaths], None]
    """Writes the flawed cohort."""
    sections: dict[str, object]
    """What the recipe then has instead."""

    def recipe(self, sound: Recipe) -> Recipe:
        return Recipe.model_validate(sound.model_dump(mode="json") | self.sections)


def _added(pack: PackWriter, array: Tensor | None) -> str:
    if array is None:
        return ""
    pack.add(key := digest(array), array)
    return key


def _one_by_one(trial: Trial, cases: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    return dealt(cases.assign(group=cases["case_id"]), labels, trial.cell.folds, trial.repeat)


def _split_by_image(trial: Trial, before: RecipePaths, after: RecipePaths) -> None:
    cases, labels = read_cases(before)
    write_tables(before, after, _one_by_one(trial, cases, labels), labels)


def _augment_then_split(trial: Trial, before: RecipePaths, after: RecipePaths) -> None:
    """Each synthetic sample becomes a case of its own, and is scored like one."""
    (cases, labels), samples = read_cases(before), Samples.read(before)
    rows = range(len(samples.cases), len(samples))
    parents = samples.cases["case_id"].iloc[[samples.origins[row][0] for row in rows]]
    made: dict[str, list[str]] = {"image": [], "outline": []}
    with PackWriter(after.merge / PIXELS) as pack:
        for scan in (samples.scan(row, trial.recipe.augment) for row in rows):
            made["image"].append(_added(pack, scan.pixels))
            made["outline"].append(_added(pack, scan.region))

    def extended(table: pd.DataFrame, **columns: list[str]) -> pd.DataFrame:
        copies = table.set_index("case_id").loc[parents].reset_index()
        copies = copies.assign(case_id=[f"copy{row}" for row in rows], **columns)
        return pd.concat([table, copies], ignore_index=True)

    labels = extended(labels)
    write_tables(before, after, _one_by_one(trial, extended(cases, **made), labels), labels)


def _empty_masks(trial: Trial, before: RecipePaths, after: RecipePaths) -> None:
    (cases, labels), packs = read_cases(before), Packs(source_packs(before))
    with PackWriter(after.merge / PIXELS) as pack:
        cases.loc[cases["normal"], "outline"] = [
            _added(pack, np.zeros(packs[image].shape, bool))
            for image in cases.loc[cases["normal"], "image"]
        ]
    write_tables(before, after, cases, labels)


LEAKS = {
    "augment-then-split": Leak(("mask", "augment"), _augment_then_split, {"augment": []}),
    "image-splits": Leak((), _split_by_image, {}),
    "empty-masks": Leak((), _empty_masks, {"mask": "given"}),
}
