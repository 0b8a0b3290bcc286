"""Cross-fitting a segmenter, so that no image gets its region from one that saw its group."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import pandas as pd

from lesionflow import hardware, progress
from lesionflow.arrays import Floats, State, Tensor
from lesionflow.errors import UserError
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.journal import Curves
from lesionflow.methods.steps import Segmenter
from lesionflow.study.cache import write_state
from lesionflow.study.fitting import Report, each_fold, resumable
from lesionflow.study.insights import write_curves
from lesionflow.study.layout import RecipePaths
from lesionflow.study.packs import Packs
from lesionflow.study.samples import FINAL, scan_of
from lesionflow.study.tensors import read_tensors, write_rows


def _fit_fold(
    method: Segmenter, cases: pd.DataFrame, folder: Path, cache: Path, fold: int, report: Report
) -> tuple[Floats, Curves, State]:
    stored, own = read_tensors(folder), (cases["fold"] == fold).to_numpy()
    # An image without an outline teaches nothing, unless it is known to be normal.
    known = ((cases["outline"] != "") | cases["normal"]).to_numpy()
    rows = np.flatnonzero(known & ~own & (cases["fold"] != FINAL))
    training = Training(
        Batch({}, {"image": stored["image"][rows]}),
        (cases["outline"].to_numpy()[rows] != "").astype(int),
        ("normal", "outlined"),
        np.unique(cases["group"].to_numpy()[rows], return_inverse=True)[1][:, None],
    )
    outlines = stored["outline"][rows]
    journal = resumable(cache, [method], training, report, outlines)
    state = method.fit(replace(training, journal=journal), outlines)
    unseen = stored["image"][own & cases["in_task"].to_numpy()]
    maps = method.mapper(state)(unseen) if len(unseen) else unseen[:, 0]
    return maps, journal.curves, state if fold == FINAL else {}


def cross_fitted_maps(
    paths: RecipePaths, method: Segmenter, cases: pd.DataFrame, packs: Packs
) -> dict[int, Floats]:
    """A map for each case in the task, by its index. The final segmenter is left for the bundle."""
    cases = cases.assign(fold=cases["fold"].fillna(FINAL).astype(int))
    if cases.loc[(cases["outline"] != "") & (cases["fold"] != FINAL), "fold"].nunique() < 2:
        raise UserError(
            f"{method.method} learns from outlines, and needs some in at least two dev folds. "
            "Add a source with outlines, or set mask=none."
        )

    def example(case: Any) -> dict[str, Tensor]:
        image = method.view(scan_of(packs, case.image, "", case.row_mm, case.column_mm))
        drawn = packs[case.outline].view(np.uint8) * 255 if case.outline else np.zeros((1, 1))
        shares = cv2.resize(drawn, image.shape[:0:-1], interpolation=cv2.INTER_AREA) / 255
        return {"image": image, "outline": shares.astype(np.float16)}

    with TemporaryDirectory(dir=paths.mask) as folder:
        examples = hardware.in_threads(example, cases.itertuples())
        write_rows(Path(folder), progress.track(examples, len(cases), "Views"), len(cases))
        fit = partial(_fit_fold, method, cases, Path(folder), paths.cache)
        fits = each_fold(fit, sorted({*cases["fold"], FINAL}), "Segmenter", threadsafe=False)
    write_state(paths.mask, fits[FINAL][2])
    write_curves(paths.mask, {fold: curves for fold, (_, curves, _) in fits.items()})
    return {
        index: found
        for fold, (maps, _, _) in fits.items()
        for index, found in zip(cases.query(f"in_task and fold == {fold}").index, maps, strict=True)
    }
