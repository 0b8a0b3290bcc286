"""Tables: Parquet between stages, and CSV for people."""

from pathlib import Path

import pandas as pd

from lesionflow.errors import UserError
from lesionflow.study.storage import FORMAT, check_format, replace_file


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    frame = frame.reset_index(drop=True)
    frame.attrs = {"format": FORMAT}
    replace_file(path, frame.to_parquet())


def read_frame(path: Path) -> pd.DataFrame:
    frame = pd.read_parquet(path)
    check_format(path, frame.attrs.pop("format", None))
    return frame


def _inert(cell: object) -> object:
    """A leading apostrophe stops a spreadsheet from running the user's text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    safe = frame.astype(object).map(_inert).rename(columns=_inert)
    replace_file(path, safe.to_csv(index=False, lineterminator="\n").encode())


def read_results(path: Path) -> pd.DataFrame:
    """cohort.csv or a predictions.csv, with probabilities exactly as they were written."""
    try:
        rows = pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""])
        return rows.astype({"case_id": str} | dict.fromkeys(rows.filter(regex="^p_"), float))
    except (OSError, ValueError, KeyError) as error:
        raise UserError(
            f"{path} is missing or damaged ({error!s:.200}). `lesionflow run` writes it."
        ) from error


def read_labelled_cases(merge: Path) -> pd.DataFrame:
    """Every usable case. Those outside the task have no label."""
    labels = read_frame(merge / "labels.parquet")[["case_id", "label"]]
    return read_frame(merge / "cases.parquet").merge(labels, "left", "case_id")
