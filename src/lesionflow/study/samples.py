"""A recipe's samples: its eligible images, followed by the synthetic ones planned from them."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from lesionflow.arrays import Ints
from lesionflow.methods.data import Scan, Synthetic
from lesionflow.methods.steps import Augmentation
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


class Samples:
    """`cases` has the real samples. `synthetic` has the others' step, parents and draws."""

    def __init__(self, paths: RecipePaths, cases: pd.DataFrame, synthetic: pd.DataFrame) -> None:
        self._paths, self.cases, self.synthetic = paths, cases, synthetic
        self._parents = [[row] for row in range(len(cases))] + list(map(list, synthetic["parents"]))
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
        return len(self._parents)

    @cached_property
    def _packs(self) -> Packs:
        return Packs([*source_packs(self._paths), self._paths.mask / "regions.npz"])

    def scan(self, row: int, augment: Sequence[Augmentation]) -> Scan:
        if row < len(self.cases):
            return scan_of(self._packs, *self._sources[row])
        step, parents, draws = self.synthetic.iloc[row - len(self.cases)]
        return augment[int(step)].make([self.scan(parent, ()) for parent in parents], draws)

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(json.loads((self._paths.merge / "classes.json").read_bytes()))

    @cached_property
    def labels(self) -> Ints:
        """A synthetic sample has its first parent's."""
        known = read_frame(self._paths.merge / "labels.parquet").set_index("case_id")["label"]
        real = self.cases["case_id"].map(known).map(self.classes.index).to_numpy(int)
        return real[[parents[0] for parents in self._parents]]

    @cached_property
    def fold_of(self) -> Ints:
        """For each real sample; below zero outside dev."""
        return self.cases["fold"].fillna(-9).to_numpy(int)

    def folds(self) -> list[int]:
        return sorted(set(self.fold_of[self.fold_of >= 0].tolist()))

    def held_out(self, fold: int) -> Ints:
        """Real samples only: a synthetic one is never scored."""
        return np.flatnonzero(self.fold_of == fold)

    def training(self, fold: int) -> Ints:
        """The samples all of whose parents are dev images outside the fold."""
        allowed = (self.fold_of >= 0) & (self.fold_of != fold)
        return np.flatnonzero([allowed[parents].all() for parents in self._parents])
