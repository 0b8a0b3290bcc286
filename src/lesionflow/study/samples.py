"""A recipe's samples: its eligible images, followed by the synthetic ones planned from them."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from lesionflow.arrays import Ints
from lesionflow.digests import digest
from lesionflow.methods.data import Batch, Pool, Scan, Synthetic, Training
from lesionflow.methods.steps import Adaptation, Augmentation
from lesionflow.study.frames import read_frame, write_frame
from lesionflow.study.layout import RecipePaths
from lesionflow.study.packs import PIXELS, Packs

FINAL = -1
"""Stands in for a fold's number when fitting on all of dev."""


def source_packs(paths: RecipePaths) -> list[Path]:
    return [folder / PIXELS for folder in paths.ingested]


def scan_of(packs: Packs, image: str, region: str, row_mm: float, column_mm: float) -> Scan:
    spacing = None if np.isnan(row_mm) else (row_mm, column_mm)
    return Scan(packs[image], packs[region] if region else None, spacing)


def at_site(cases: pd.DataFrame, adapt: Adaptation) -> "pd.Series[bool]":
    """The cases that a model is adapted to, and that the adapted model scores."""
    return (cases["split"] == "external") & (cases["source"] == adapt.site if adapt.site else True)


class Samples:
    """`cases` has the real samples. `synthetic` has the others' step, parents and draws."""

    def __init__(self, paths: RecipePaths, cases: pd.DataFrame, synthetic: pd.DataFrame) -> None:
        self._paths, self.cases, self.synthetic = paths, cases, synthetic
        self.origins = [[row] for row in range(len(cases))]
        """For each sample, the real ones that it comes from."""
        for parents in synthetic["parents"]:
            self.origins.append([row for parent in parents for row in self.origins[parent]])
        self._sources = cases[["image", "region", "row_mm", "column_mm"]].to_numpy()

    @classmethod
    def planned(cls, paths: RecipePaths, plans: Sequence[tuple[int, Synthetic]]) -> Self:
        rows = [(step, list(plan.parents), list(plan.draws)) for step, plan in plans]
        synthetic = pd.DataFrame(rows, columns=["step", "parents", "draws"])
        return cls(paths, read_frame(paths.mask / "cases.parquet"), synthetic)

    @classmethod
    def read(cls, paths: RecipePaths) -> Self:
        cases = read_frame(paths.mask / "cases.parquet")
        return cls(paths, cases, read_frame(paths.augment / "synthetic.parquet"))

    def write(self) -> None:
        write_frame(self._paths.augment / "synthetic.parquet", self.synthetic)

    def __len__(self) -> int:
        return len(self.origins)

    @cached_property
    def _packs(self) -> Packs:
        return Packs([*source_packs(self._paths), self._paths.mask / "regions.npz"])

    def scan(self, row: int, augment: Sequence[Augmentation]) -> Scan:
        if row < len(self.cases):
            return scan_of(self._packs, *self._sources[row])
        step, parents, draws = self.synthetic.iloc[row - len(self.cases)]
        return augment[int(step)].make([self.scan(parent, augment) for parent in parents], draws)

    def identity(self, row: int) -> str:
        """A hash of all that is in a real sample's scan. Empty for a synthetic one."""
        return digest(self._sources[row].tolist()) if row < len(self.cases) else ""

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(json.loads((self._paths.merge / "classes.json").read_bytes()))

    @cached_property
    def labels(self) -> Ints:
        """A synthetic sample has its first parent's."""
        known = read_frame(self._paths.merge / "labels.parquet").set_index("case_id")["label"]
        real = self.cases["case_id"].map(known).map(self.classes.index).to_numpy(int)
        return real[[parents[0] for parents in self.origins]]

    @cached_property
    def fold_of(self) -> Ints:
        """For each real sample; `FINAL` outside dev."""
        return self.cases["fold"].fillna(FINAL).to_numpy(int)

    def folds(self) -> list[int]:
        return sorted(set(self.fold_of[self.fold_of >= 0].tolist()))

    def scored(self, fold: int) -> Ints:
        """The fold's real samples; for the final model, those outside dev. Never synthetic ones."""
        return np.flatnonzero(self.fold_of == fold)

    def training(self, fold: int) -> Ints:
        """The samples all of whose parents are dev images outside the fold."""
        allowed = (self.fold_of >= 0) & (self.fold_of != fold)
        return np.flatnonzero([allowed[parents].all() for parents in self.origins])

    @cached_property
    def lots(self) -> Ints:
        """Each sample's fold, or -1 if its parents are in several."""
        folds = (set(self.fold_of[parents].tolist()) for parents in self.origins)
        return np.array([own.pop() if len(own) == 1 else -1 for own in folds])

    def some_of(self, rows: Ints, share: float, seed: int) -> Ints:
        """Those from a share of each class's groups. A larger share holds every smaller one."""
        real, groups = rows[rows < len(self.cases)], self.cases["group"]
        labels = pd.Series(self.labels[real]).groupby(groups.to_numpy()[real]).max()
        drawn = labels.reindex(sorted(labels.index, key=lambda group: digest(seed, group)))
        classes = drawn.groupby(drawn)
        allowed = groups.isin(drawn.index[classes.cumcount() < share * classes.transform("size")])
        kept = allowed.to_numpy()
        return rows[[kept[self.origins[row]].all() for row in rows]]

    def as_training(self, rows: Ints, batch: Batch) -> Training:
        """`batch` holds these rows."""
        origins = [self.origins[row] for row in rows]
        most = max(map(len, origins))
        names = self.cases["group"].to_numpy(str)[[(own * most)[:most] for own in origins]]
        groups = np.unique(names, return_inverse=True)[1].reshape(names.shape)
        sources = pd.factorize(self.cases["source"].to_numpy(str)[[own[0] for own in origins]])[0]
        synthetic = rows >= len(self.cases)
        return Training(batch, self.labels[rows], self.classes, groups, synthetic, sources=sources)

    def as_pool(self, rows: Ints, augment: Sequence[Augmentation]) -> Pool:
        keys = self.cases["image"].tolist()
        for step, parents, draws in self.synthetic.to_numpy():
            keys.append(digest(int(step), [keys[parent] for parent in parents], list(draws)))
        return Pool(
            self.labels[rows],
            self.fold_of[[self.origins[row][0] for row in rows]],
            [keys[row] for row in rows],
            lambda row: self.scan(rows[row], augment),
        )
