"""The tables from which a recipe's stages learn what the cohort is."""

from pathlib import Path

from lesionflow.cohort.assembly import Cohort
from lesionflow.study.frames import write_frame
from lesionflow.study.storage import write_json

_CASES = ["case_id", "source", "group", "split", "fold", "image", "outline", "row_mm", "column_mm"]


def write_cases(folder: Path, cohort: Cohort) -> None:
    """Labels are kept apart, so that correcting one reruns no stage that reads only pixels."""
    usable = cohort.rows[cohort.rows["split"] != "excluded"]
    cases = usable[[*_CASES, "in_task"]].assign(normal=usable["finding"] == "normal")
    write_frame(folder / "cases.parquet", cases)
    labels = usable.loc[usable["in_task"], ["case_id", "source", "file", "label"]]
    write_frame(folder / "labels.parquet", labels)
    write_json(folder / "classes.json", cohort.findings.classes)
