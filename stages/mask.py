"""Decide each eligible image's region."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .. import cluster, hardware, progress
from ..arrays import Mask
from ..digests import digest
from ..evaluation.metrics import dice
from ..methods.data import Scan
from ..methods.steps import Segmenter
from ..study.frames import read_frame, write_frame
from ..study.layout import RecipePaths
from ..study.packs import Packs, PackWriter
from ..study.recipe import Recipe
from ..study.samples import scan_of, source_packs
from ..study.segmenting import cross_fitted
from ._runner import run_recipe_stage


def _found(
    paths: RecipePaths, find: Callable[[Any, Scan], Mask | None], cases: pd.DataFrame, rows: range
) -> Iterator[tuple[Mask | None, float]]:
    """Each case's region, and its Dice."""
    packs = Packs(source_packs(paths))

    def scored(case: Any) -> tuple[Mask | None, float]:
        region = find(case.Index, scan_of(packs, case.image, "", case.row_mm, case.column_mm))
        return region, dice(region, packs[case.outline]) if case.outline else np.nan

    return hardware.in_threads(scored, cases.iloc[rows.start : rows.stop].itertuples())


def mask(paths: RecipePaths, recipe: Recipe) -> None:
    """A detector is also tried on normal images outside the task, to count its false outlines."""
    cases, method = read_frame(paths.merge / "cases.parquet"), recipe.mask
    packs, trained = Packs(source_packs(paths)), isinstance(method, Segmenter)
    paths.mask.mkdir(parents=True, exist_ok=True)
    candidates = cross_fitted(paths, method, cases, packs) if isinstance(method, Segmenter) else {}

    def find(case: Any, scan: Scan) -> Mask | None:
        if not trained:
            return method.find(scan)
        candidate, least = candidates[case]
        return candidate.region(scan.pixels.shape, least)

    with PackWriter(paths.mask / "regions.npz") as regions:
        if method.outlined:
            cases = cases.assign(region=cases["outline"]).query("region != ''")
        elif candidates or (method.detects and not trained):
            cases = cases.query("in_task or normal")
            work, keys, overlaps = partial(_found, paths, find, cases), [], []
            found = work(range(len(cases))) if trained else cluster.spread(work, len(cases))
            for region, overlap in progress.track(found, len(cases), "Finding lesions"):
                keys.append("" if region is None else digest(region))
                overlaps.append(overlap)
                if region is not None:
                    regions.add(keys[-1], region)
            cases = cases.assign(region=keys, dice=overlaps, detected=np.array(keys) != "")
            normals = cases.query("normal")[["source", "split", "detected"]]
            write_frame(paths.mask / "normals.parquet", normals)
        else:
            cases = cases.assign(region="")
    cases = cases.query("in_task").drop(columns=["outline", "in_task", "normal"])
    write_frame(paths.mask / "cases.parquet", cases)


if __name__ == "__main__":
    run_recipe_stage(mask)
