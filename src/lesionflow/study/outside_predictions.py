"""A table of predictions that outside code made, matched to the study's cohort."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lesionflow.datasets.labels import plain, standard_label
from lesionflow.datasets.naming import Finder
from lesionflow.datasets.tables import Row, Table, column_key, read_table
from lesionflow.errors import UserError, suggest

_SPLITS = ("dev", "test", "external")
_ROUNDING = 0.01
"""Allowed in a row's sum for each class, so that two decimals will do."""


class _Cases:
    """Finds the image that a row is about. A fault is a ValueError."""

    def __init__(self, cohort: pd.DataFrame) -> None:
        self._known = set(cohort["case_id"])
        # cohort.csv has an apostrophe before a name that a spreadsheet would take for a formula.
        files = cohort["file"].str.lstrip("'")
        names = zip(cohort["source"], files, cohort["case_id"], strict=True)
        self._ids = {(source, file): case for source, file, case in names}
        self._finders = {str(name): Finder(own) for name, own in files.groupby(cohort["source"])}

    def _called(self, source: str, file: str) -> list[str]:
        sources = [name for name in self._finders if source.lower() in ("", name.lower())]
        if not sources:
            raise ValueError(f"there is no source '{source}'. {suggest(source, self._finders)}")
        keys = [
            (name, found)
            for name in sources
            for found in ([file] if (name, file) in self._ids else self._finders[name].find(file))
        ]
        return [self._ids[key] for key in keys]

    def find(self, row: Row) -> str:
        case, file = row.get("case_id"), row.get("file").lstrip("'")
        if not file:
            if case not in self._known:
                found = f"'{case}' is no case_id of the study" if case else "no image is named"
                raise ValueError(f"{found}. Give a file or case_id from results/cohort.csv.")
            return case
        fitting = self._called(row.get("source"), file)
        if case in self._known and fitting:
            if case not in fitting:
                raise ValueError(f"'{file}' is not the image of case_id {case}. Correct either.")
            return case
        if len(fitting) != 1:
            raise ValueError(
                f"'{file}' fits {len(fitting)} images of the study. Give its source and file as "
                "results/cohort.csv has them, or remove the row."
            )
        return fitting[0]


def _probability(row: Row, column: str) -> float:
    text = row.get(column)
    try:
        # Not `tables.number`, which refuses the 1e-120 of a confident network.
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        found = f"'{text}'" if text else "empty"
        raise ValueError(f"{column} is {found}. Give a probability from 0 to 1, or remove the row.")
    return value


def _probabilities(row: Row, given: Sequence[str], wanted: Sequence[str]) -> dict[str, float]:
    shares = {column: _probability(row, column) for column in given}
    shares |= {column: 1 - sum(shares.values()) for column in wanted if column not in given}
    if abs((total := sum(shares.values())) - 1) > _ROUNDING * len(wanted):
        raise ValueError(
            f"{' + '.join(wanted)} is {total:.4g}, not 1. Give probabilities over these classes."
        )
    return shares


def _check_label(row: Row, label: str, finding: str) -> None:
    text = row.get("label")
    if text and not {plain(text), standard_label(text)} & {plain(label), plain(finding)}:
        raise ValueError(
            f"the label is '{text}', but the study's is '{label}'. Check that the row names the "
            "right image, then correct the label or remove the column."
        )


def _split(row: Row) -> str | None:
    if (split := plain(row.get("split"))) not in ("", *_SPLITS):
        raise ValueError(
            f"the split is '{row.get('split')}'. Use {', '.join(_SPLITS)} as results/cohort.csv "
            "does, or remove the column if no image was scored by a model that trained on it."
        )
    return split or None


def _probability_columns(table: Table, wanted: list[str]) -> list[str]:
    """Of two classes, the positive one is enough."""
    given = (
        wanted[1:] if len(wanted) == 2 and column_key(wanted[0]) not in table.columns else wanted
    )
    for column in given:
        table.require(column)
    return given


def read_outside(
    path: Path, cohort: pd.DataFrame, classes: Sequence[str], sheet: str | None = None
) -> pd.DataFrame:
    """As an `Entry` holds them. `cohort` is cohort.csv, with a column of what is `scorable`."""
    wanted = [f"p_{name}" for name in classes]
    table = read_table(path.read_bytes(), str(path), ["file", "case_id", *wanted], sheet)
    if not {"file", column_key("case_id")} & set(table.columns):
        hint = suggest("file", table.columns.values())
        raise UserError(f"{path} has no column 'file' or 'case_id' to name the images. {hint}")
    given, cases = _probability_columns(table, wanted), _Cases(cohort)
    if not table.rows:
        raise UserError(f"{path} has headings but no rows. Give one row for each image.")
    scorable = cohort[cohort["scorable"]].set_index("case_id")
    truth = dict(zip(scorable.index, scorable[["label", "finding"]].to_numpy(), strict=True))
    first_seen: dict[str, int] = {}
    records = []
    for row in table.rows:
        try:
            case = cases.find(row)
            if (first := first_seen.setdefault(case, row.number)) != row.number:
                raise ValueError(f"row {first} is about the same image. Keep one row for each.")
            record: dict[str, object] = {"case_id": case, "fold": row.get("fold") or None}
            if case in truth:
                _check_label(row, *truth[case])
                record |= {"split": _split(row), **_probabilities(row, given, wanted)}
        except ValueError as error:
            raise UserError(f"{path}, row {row.number}: {error}") from error
        records.append(record)
    folds = ["fold"] if any(own["fold"] for own in records) else []
    return pd.DataFrame(records, columns=["case_id", "split", *folds, *wanted])
