"""The images that a recipe scored, to be shown to its model again."""

from collections.abc import Iterator
from functools import cached_property

import pandas as pd

from lesionflow.inference.rescoring import STORED, scans_of
from lesionflow.methods.data import Scan
from lesionflow.study.frames import read_frame, read_results
from lesionflow.study.layout import RecipePaths
from lesionflow.study.packs import Packs
from lesionflow.study.samples import source_packs


class Subjects:
    def __init__(self, paths: RecipePaths) -> None:
        cases = read_frame(paths.merge / "cases.parquet")[["case_id", *STORED]]
        rows = read_results(paths.results / "predictions.csv").merge(cases, on="case_id")
        # A case's id is a hash, so the first few are a random few.
        self.rows, self._paths = rows.sort_values("case_id"), paths
        self.held_out = self.rows[self.rows["split"] != "dev"]

    @cached_property
    def packs(self) -> Packs:
        return Packs(source_packs(self._paths))

    def scans(self, rows: pd.DataFrame) -> Iterator[Scan]:
        return scans_of(self.packs, rows)

    def slices(self, most: int | None) -> Iterator[tuple[str, pd.DataFrame]]:
        rows = self.held_out
        titles = ("external: " + rows["source"]).where(rows["split"] == "external", "test")
        return ((str(title), own.iloc[:most]) for title, own in rows.groupby(titles))
