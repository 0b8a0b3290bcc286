"""Looking up the column that a rule or a split names."""

import pandas as pd

from lesionflow.datasets.tables import column_key
from lesionflow.errors import UserError, suggest

KEPT = "kept:"
"""Starts the name of each column that came from a source's table or headers."""

_OWN = ("source", "file", "patient", "finding", "modality", "calipers", "text", "doppler")


def _names(rows: pd.DataFrame) -> dict[str, str]:
    known = [str(column) for column in rows if column in _OWN or str(column).startswith(KEPT)]
    return {column: column.removeprefix(KEPT) for column in known}


def has_column(rows: pd.DataFrame, name: str) -> bool:
    return column_key(name) in map(column_key, (*_OWN, *_names(rows).values()))


def column_of(rows: pd.DataFrame, name: str, setting: str) -> "pd.Series[str]":
    """As text, empty where unknown. Sources may spell one column differently."""
    names = _names(rows)
    found = [column for column, own in names.items() if column_key(own) == column_key(name)]
    if not found:
        raise UserError(
            f"{setting}: no source has a column '{name}'. {suggest(name, names.values())}"
        )
    values = pd.Series("", index=rows.index)
    for column in found:
        own = rows[column].astype(str).fillna("")
        values = values.where(own == "", own)
    return values
