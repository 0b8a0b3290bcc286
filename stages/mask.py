"""Decide each eligible image's region."""

from .. import hardware, progress
from ..arrays import Mask
from ..digests import digest
from ..study.frames import read_frame, write_frame
from ..study.layout import RecipePaths
from ..study.packs import Packs, PackWriter
from ..study.recipe import Recipe
from ..study.samples import scan_of, source_packs
from ._runner import run_recipe_stage


def mask(paths: RecipePaths, recipe: Recipe) -> None:
    cases = read_frame(paths.merge / "cases.parquet").query("in_task")
    with PackWriter(paths.mask / "regions.npz") as regions:
        if recipe.mask.outlined:
            cases = cases[cases["outline"] != ""].assign(region=cases["outline"])
        else:
            packs, keys = Packs(source_packs(paths)), []

            def find(row: tuple[str, float, float]) -> Mask | None:
                return recipe.mask.find(scan_of(packs, row[0], "", row[1], row[2]))

            rows = cases[["image", "row_mm", "column_mm"]].itertuples(index=False, name=None)
            for region in progress.track(hardware.in_threads(find, rows), len(cases), "Regions"):
                keys.append("" if region is None else digest(region))
                if region is not None:
                    regions.add(keys[-1], region)
            cases = cases.assign(region=keys)
    write_frame(paths.mask / "cases.parquet", cases.drop(columns=["outline", "in_task"]))


if __name__ == "__main__":
    run_recipe_stage(mask)
