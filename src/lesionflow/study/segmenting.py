"""Cross-fitting a segmenter, so that no image gets its region from one that saw its group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, tee
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from lesionflow import cluster, hardware, progress
from lesionflow.arrays import State, Tensor
from lesionflow.methods.data import Batch, Scan, Training
from lesionflow.methods.journal import Curves
from lesionflow.methods.states import nest
from lesionflow.methods.steps import Segmenter, unencoded
from lesionflow.methods.windows import Candidate, Lesson
from lesionflow.study.cache import Cache
from lesionflow.study.extraction import Extraction
from lesionflow.study.fitting import Report, each_fold, resumable
from lesionflow.study.insights import write_curves
from lesionflow.study.layout import RecipePaths
from lesionflow.study.model_files import LEAST_CONFIDENCE, SEGMENTER, asset_path, write_state
from lesionflow.study.packs import Packs
from lesionflow.study.samples import FINAL, scan_of, source_packs
from lesionflow.study.tensors import read_tensors, stored_rows, write_rows

_ROWS_A_JOB = 150


def _scan(packs: Packs, case: Any, outline: str = "") -> Scan:
    return scan_of(packs, case.image, outline, case.row_mm, case.column_mm)


@dataclass(frozen=True)
class _Course:
    """`folder` has `each` lessons for every case of `taught`, in order."""

    paths: RecipePaths
    method: Segmenter
    taught: pd.DataFrame
    folder: Path
    example: Tensor
    each: int

    def _extraction(self) -> Extraction | None:
        encoder = self.method.encoder()
        return Extraction(encoder, (self.example,), Cache(self.paths.cache)) if encoder else None

    def _lessons(self, cases: range) -> Iterator[dict[str, Tensor]]:
        packs = Packs(source_packs(self.paths))

        def of_case(case: Any) -> list[Lesson]:
            return self.method.lessons(_scan(packs, case, case.outline))

        made = hardware.in_threads(of_case, self.taught.iloc[cases.start : cases.stop].itertuples())
        lessons, again = tee(chain.from_iterable(made))
        views: Iterator[Tensor] = (lesson.view for lesson in again)
        if extraction := self._extraction():
            if 0 in cases:
                asset_path(self.paths.mask, SEGMENTER).write_bytes(extraction.asset)
            views = extraction.rows((view,) for view in views)
        pairs = zip(lessons, views, strict=True)
        return ({"image": view, "outline": lesson.outline} for lesson, view in pairs)

    def write_lessons(self) -> None:
        rows, count = cluster.spread(self._lessons, len(self.taught)), self.each * len(self.taught)
        write_rows(self.folder, progress.track(rows, count, "Views"), count)

    def train(self, fold: int, report: Report) -> tuple[State, Curves]:
        allowed = (self.taught["fold"] != fold).to_numpy()
        cases, rows = self.taught[allowed], np.flatnonzero(allowed.repeat(self.each))
        training = Training(
            Batch({}, {}),
            (cases["outline"] != "").to_numpy().astype(int).repeat(self.each),
            ("normal", "outlined"),
            np.unique(cases["group"], return_inverse=True)[1].repeat(self.each)[:, None],
            rows % self.each > 0,
        )
        encoder = self.method.encoder()
        content = cases[["image", "outline", "row_mm", "column_mm"]].to_csv(index=False)
        arithmetic = encoder and encoder.arithmetic(hardware.device())
        journal = resumable(self.paths.cache, [self.method], training, report, content, arithmetic)
        batch = Batch({}, {"image": stored_rows(self.folder, rows)["image"]})
        training = replace(training, batch=batch, journal=journal)
        return self.method.fit(training, read_tensors(self.folder)["outline"][rows]), journal.curves

    def search(
        self, jobs: Sequence[tuple[State, pd.DataFrame]], job: int, report: Report
    ) -> dict[Any, Candidate]:
        (state, cases), extraction = jobs[job], self._extraction()
        encode = extraction.features if extraction else unencoded
        find = self.method.search(state, encode, simulate=True)
        packs, candidates = Packs(source_packs(self.paths)), {}
        for case in cases.itertuples():
            candidates[case.Index] = find(_scan(packs, case))
            report(len(candidates) / len(cases))
        return candidates


def cross_fitted(
    paths: RecipePaths, method: Segmenter, cases: pd.DataFrame, packs: Packs
) -> dict[int, tuple[Candidate, float]]:
    """For each case in the task and each normal one: its candidate, and the confidence it needs.

    That is set on the normal dev images of the other folds. The final segmenter is left for the
    bundle. With too few outlines to cross-fit, there is none, and the result is empty.
    """
    cases = cases.assign(fold=cases["fold"].fillna(FINAL).astype(int))
    # An image without an outline teaches nothing, unless it is known to be normal.
    taught = cases.query(f"fold != {FINAL} and (outline != '' or normal)")
    if taught.query("outline != ''")["fold"].nunique() < 2:
        progress.note(
            f"{method.method} needs outlines in two dev folds to learn from. Without them, the "
            "recipe sees whole images and outlines nothing."
        )
        return {}
    first = method.lessons(_scan(packs, next(taught.itertuples())))
    folds = sorted({*cases["fold"]} - {FINAL})
    with TemporaryDirectory(dir=paths.mask) as folder:
        course = _Course(paths, method, taught, Path(folder), first[0].view, len(first))
        course.write_lessons()
        fitted = folds if method.pools_folds else [*folds, FINAL]
        fits = each_fold(course.train, fitted, "Segmenter", threadsafe=False)
    write_curves(paths.mask, {fold: curves for fold, (_, curves) in fits.items()})
    states = {fold: state for fold, (state, _) in fits.items()}
    states.setdefault(FINAL, nest({f"fold{fold}": states[fold] for fold in folds}))

    sought = cases.query("in_task or normal")
    parts = sought.groupby(["fold", sought.groupby("fold").cumcount() // _ROWS_A_JOB])
    jobs = [(states[some["fold"].iloc[0]], some) for _, some in parts]
    found = each_fold(partial(course.search, jobs), range(len(jobs)), "Searching", threadsafe=False)
    candidates = {case: own for job in found.values() for case, own in job.items()}

    normals = taught.query("outline == ''")["fold"]
    confidences = np.array([candidates[case].confidence for case in normals.index])
    least = {fold: method.least_confidence(confidences[normals != fold]) for fold in states}
    write_state(paths.mask, states[FINAL] | {LEAST_CONFIDENCE: np.array([least[FINAL]])})
    return {case: (own, least[cases["fold"][case]]) for case, own in candidates.items()}
