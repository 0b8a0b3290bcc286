"""Named predictions, and which of their cases can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from lesionflow.errors import UserError, counted

UNKNOWN_TRACK = "unknown"


@dataclass(frozen=True)
class Entry:
    name: str
    track: str
    predictions: pd.DataFrame
    """`case_id` and each `p_<class>`; `split`, `fold` and `label` as they were, where known."""


def _check_classes(entry: Entry, classes: Sequence[str]) -> None:
    own = [column[2:] for column in entry.predictions.columns if column.startswith("p_")]
    if set(own) != set(classes):
        raise UserError(
            f"{entry.name} predicts {', '.join(own)}, but the study's classes are "
            f"{', '.join(classes)}. Leave it out, or run it again on this task."
        )


def usable(
    entry: Entry, cohort: pd.DataFrame, classes: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The entry's rows by case, with notes on the rest. `cohort` is indexed by case too."""
    _check_classes(entry, classes)
    given = entry.predictions.set_index("case_id")
    rows = given[given.index.isin(cohort.index)]
    now = cohort.loc[rows.index]

    def changed(column: str) -> "pd.Series[bool]":
        then = rows[column] if column in rows else now[column]
        return then.notna() & (then != now[column])

    # One image that was on another side may have taught the model the rest of its group.
    moved = now["group"].isin(now.loc[changed("split"), "group"])
    counts = {
        "left out, as not in the study's cohort or task": len(given) - len(rows),
        "left out, as on another side of the split than in the study": moved.sum(),
        "relabelled since, and scored by the study's label": (changed("label") & ~moved).sum(),
    }
    notes = [f"{entry.name}: {counted(n, 'image')} {what}." for what, n in counts.items() if n]
    return rows[~moved], notes


def same_folds(rows: pd.DataFrame, cases: pd.DataFrame) -> bool:
    """Whether the entry's folds divide these cases as the study's do, however numbered."""
    if "fold" not in rows:
        return True
    both = pd.DataFrame({"own": rows.loc[cases.index, "fold"], "study": cases["fold"]})
    both = both.dropna().drop_duplicates()
    return both["own"].is_unique and both["study"].is_unique
