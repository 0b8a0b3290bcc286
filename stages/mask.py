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
from ..study.segmenting import cross_fitted_maps
from ._runner import run_recipe_stage


def mask(paths: RecipePaths, recipe: Recipe) -> None:
    cases, method = read_frame(paths.merge / "cases.parquet"), recipe.mask
    packs = Packs(source_packs(paths))
    paths.mask.mkdir(parents=True, exist_ok=True)
    maps = cross_fitted_maps(paths, method, cases, packs) if isinstance(method, Segmenter) else {}
    cases = cases.query("in_task")

    def find(case: Any) -> tuple[Mask | None, float]:
        scan = scan_of(packs, case.image, "", case.row_mm, case.column_mm)
        region = Segmenter.region(scan, maps[case.Index]) if maps else method.find(scan)
        return region, dice(region, packs[case.outline]) if case.outline else np.nan

    with PackWriter(paths.mask / "regions.npz") as regions:
        if method.outlined:
            cases = cases.assign(region=cases["outline"]).query("region != ''")
        elif method.detects:
            found, keys, overlaps = hardware.in_threads(find, cases.itertuples()), [], []
            for region, overlap in progress.track(found, len(cases), "Finding lesions"):
                keys.append("" if region is None else digest(region))
                overlaps.append(overlap)
                if region is not None:
                    regions.add(keys[-1], region)
            cases = cases.assign(region=keys, dice=overlaps, detected=np.array(keys) != "")
        else:
            cases = cases.assign(region="")
    write_frame(paths.mask / "cases.parquet", cases.drop(columns=["outline", "in_task", "normal"]))


if __name__ == "__main__":
    run_recipe_stage(mask)
