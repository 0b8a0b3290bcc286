"""Decide each eligible image's region."""

from typing import Any

import numpy as np

from .. import hardware, progress
from ..arrays import Mask
from ..digests import digest
from ..evaluation.metrics import dice
from ..methods.steps import Segmenter
from ..study.frames import read_frame, write_frame
from ..study.layout import RecipePaths
from ..study.packs import Packs, PackWriter
from ..study.recipe import Recipe
from ..study.samples import scan_of, source_packs
from ..study.segmenting import cross_fitted
from ._runner import run_recipe_stage


def mask(paths: RecipePaths, recipe: Recipe) -> None:
    """A detector is also tried on normal images outside the task, to count its false outlines."""
    cases, method = read_frame(paths.merge / "cases.parquet"), recipe.mask
    packs, trained = Packs(source_packs(paths)), isinstance(method, Segmenter)
    paths.mask.mkdir(parents=True, exist_ok=True)
    candidates = cross_fitted(paths, method, cases, packs) if isinstance(method, Segmenter) else {}

    def find(case: Any) -> tuple[Mask | None, float]:
        scan = scan_of(packs, case.image, "", case.row_mm, case.column_mm)
        if trained:
            candidate, least = candidates[case.Index]
            region = candidate.region(scan.pixels.shape, least)
        else:
            region = method.find(scan)
        return region, dice(region, packs[case.outline]) if case.outline else np.nan

    with PackWriter(paths.mask / "regions.npz") as regions:
        if method.outlined:
            cases = cases.assign(region=cases["outline"]).query("region != ''")
        elif candidates or (method.detects and not trained):
            cases = cases.query("in_task or normal")
            found, keys, overlaps = hardware.in_threads(find, cases.itertuples()), [], []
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
