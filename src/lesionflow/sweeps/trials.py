"""Running trials: each a chain of stages, whose outputs are named by all that led to them."""

import importlib
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lesionflow.digests import digest, file_digest
from lesionflow.errors import UserError
from lesionflow.evaluation.calibration import cross_fit
from lesionflow.study.code import code_of
from lesionflow.study.fitting import check_trainable
from lesionflow.study.frames import read_frame, write_frame
from lesionflow.study.layout import Layout, RecipePaths
from lesionflow.study.packs import PIXELS
from lesionflow.study.params import Params
from lesionflow.study.recipe import RECIPE_STAGES, Recipe
from lesionflow.study.samples import Samples
from lesionflow.study.stamps import recipe_stamp
from lesionflow.study.training import fit_folds
from lesionflow.sweeps import cohorts
from lesionflow.sweeps.cells import Trial
from lesionflow.sweeps.leaks import LEAKS

UPSTREAM = RECIPE_STAGES[: RECIPE_STAGES.index("train")]


class _Link(NamedTuple):
    kind: str
    """The field of `RecipePaths` that it writes."""
    inputs: object
    work: Callable[[RecipePaths, RecipePaths], None]
    """Takes the paths without its output, and with it."""


def _run_stage(kind: str, recipe: Recipe, _: RecipePaths, paths: RecipePaths) -> None:
    getattr(importlib.import_module(f"lesionflow.stages.{kind}"), kind)(paths, recipe)


def _cross_validate(recipe: Recipe, _: RecipePaths, paths: RecipePaths) -> None:
    """As `train` scores dev, but with no final model, so held-out rows are never scored."""
    samples = Samples.read(paths)
    check_trainable(samples.labels[: len(samples.cases)], samples.fold_of, samples.classes, "")
    logits = fit_folds(paths, recipe, samples, samples.folds())[1]
    dev = np.flatnonzero(samples.fold_of >= 0)
    labels, names = samples.labels[dev], np.array(samples.classes)
    shares, decisions = cross_fit(
        logits[dev], labels, samples.fold_of[dev], recipe.train.sensitivity
    )
    rows = samples.cases.iloc[dev][["case_id", "source", "group", "split", "fold"]]
    columns = {f"p_{name}": own for name, own in zip(names, shares.T, strict=True)}
    rows = rows.assign(label=names[labels], predicted=names[decisions], **columns)
    write_frame(paths.train / "predictions.parquet", rows)


class Trials:
    """Keeps every trial's predictions, but of the work before them only the latest trial's."""

    def __init__(self, layout: Layout, params: Params, fresh: Iterable[str]) -> None:
        """`fresh` names the study's own up-to-date stages, whose outputs serve where they fit."""
        self._layout, self._params, self._work = layout, params, layout.sweeps / "work"
        self._ready: dict[str, Path] = {}
        for kind, _, name in (stage.partition("@") for stage in fresh):
            if kind in UPSTREAM:
                links = self._stages(
                    name, params.recipes[name], UPSTREAM[: UPSTREAM.index(kind) + 1]
                )
                self._ready[self._keys(links)[-1]] = getattr(layout.recipe(name), kind)

    @cached_property
    def _cohort(self) -> str:
        layout = self._layout
        files = [*sorted(layout.ingest.glob("*/manifest.parquet")), layout.overrides]
        files += [layout.merge / own for own in ("cases.parquet", "labels.parquet", "classes.json")]
        return digest([file_digest(file) for file in files if file.exists()])

    def _stages(self, name: str, recipe: Recipe, kinds: Iterable[str]) -> Iterator[_Link]:
        sections = recipe.model_dump(mode="json")
        for kind in kinds:
            inputs: list[Any] = [sections[kind], recipe_stamp(kind, name, recipe, self._layout)]
            if kind == "train":
                yield _Link(kind, [*inputs, code_of(__name__)], partial(_cross_validate, recipe))
            else:
                yield _Link(kind, inputs, partial(_run_stage, kind, recipe))

    def _links(self, trial: Trial) -> Iterator[_Link]:
        cell, recipe, code = trial.cell, trial.recipe, code_of(cohorts.__name__)
        if cell.merge != self._params.merge:
            work = partial(cohorts.merge_again, self._layout, cell.merge)
            yield _Link("merge", [cell.merge.model_dump(mode="json"), code], work)
        if trial.repeat:
            work = partial(cohorts.deal_again, cell.folds, trial.repeat)
            yield _Link("merge", [cell.folds, trial.repeat, code], work)
        if leak := LEAKS.get(cell.leak):
            yield from self._stages(cell.name, recipe, leak.after)
            yield _Link("merge", [cell.leak, code_of(__name__)], partial(leak.spoil, trial))
            recipe = leak.recipe(recipe)
        yield from self._stages(cell.name, recipe, [*UPSTREAM, "train"])

    def _keys(self, links: Iterable[_Link]) -> list[str]:
        each = (digest(link.kind, link.inputs) for link in links)
        return list(accumulate(each, digest, initial=self._cohort))[1:]

    def keys(self, trial: Trial) -> list[str]:
        """One for each link of its chain. The last names its predictions."""
        return self._keys(self._links(trial))

    def _result(self, key: str) -> Path:
        return self._layout.sweeps / "trials" / f"{key}.parquet"

    def is_done(self, key: str) -> bool:
        return self._result(key).exists()

    def predictions(self, key: str) -> pd.DataFrame:
        return read_frame(self._result(key))

    def forget_work(self, but: Sequence[str] = ()) -> None:
        for marker in self._work.glob("*.done"):
            if marker.stem not in but:
                marker.unlink()
        for folder in self._work.glob("*/"):
            if not folder.with_suffix(".done").exists():
                shutil.rmtree(folder)

    def run(self, trial: Trial, keys: Sequence[str]) -> None:
        self.forget_work(but=keys[:-1])
        paths = self._layout.recipe(trial.cell.name, tuple(self._params.sources))
        for link, key in zip(self._links(trial), keys, strict=True):
            before, folder = paths, self._ready.get(key, self._work / key)
            changed: dict[str, Any] = {link.kind: folder}
            paths = replace(before, **changed)
            if key not in self._ready and not folder.with_suffix(".done").exists():
                folder.mkdir(parents=True)
                link.work(before, paths)
                if self.keys(trial) != keys:
                    raise UserError("A file that the recipe names changed while it ran.")
                folder.with_suffix(".done").touch()
            if (folder / PIXELS).exists():
                paths = replace(paths, ingested=(*paths.ingested, folder))
        self._result(keys[-1]).parent.mkdir(exist_ok=True)
        (paths.train / "predictions.parquet").replace(self._result(keys[-1]))


def in_sharing_order(chains: Mapping[int, Sequence[str]]) -> list[int]:
    """Trials that start alike come together, and otherwise keep their order."""
    first: dict[str, int] = {}
    return sorted(chains, key=lambda own: [first.setdefault(k, len(first)) for k in chains[own]])
