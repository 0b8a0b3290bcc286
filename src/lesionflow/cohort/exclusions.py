"""The reasons for leaving an image out. The first reason found is the one that is kept."""

import fnmatch
from collections.abc import Sequence

import pandas as pd

from lesionflow.cohort.columns import column_of
from lesionflow.cohort.groups import Link, components
from lesionflow.cohort.settings import Exclusion, Merge
from lesionflow.datasets.labels import label_fault, plain
from lesionflow.datasets.tables import number
from lesionflow.errors import UserError

CONFLICT = "a copy has another label"


def _exclude(rows: pd.DataFrame, which: "pd.Series[bool]", reason: "str | pd.Series[str]") -> None:
    rows["reason"] = rows["reason"].mask(which & (rows["reason"] == ""), reason)


def exclude_unlabelled(rows: pd.DataFrame, settings: Merge) -> None:
    faults = rows["finding"].map(lambda label: label_fault(label, settings.task))
    _exclude(rows, faults != "", faults)


def _word(text: str) -> str:
    """A table may say yes or no where the audit's flag of that name is true or false."""
    return {"yes": "true", "no": "false"}.get(word := plain(text), word)


def _meets(rule: Exclusion, text: str, file: str) -> bool:
    if not text:
        return False
    if rule.equals and _word(text) not in {_word(str(value)) for value in rule.equals}:
        return False
    if rule.matches and not fnmatch.fnmatchcase(text.casefold(), rule.matches.casefold()):
        return False
    try:
        too_high = rule.below is not None and number(text) >= rule.below
        return not too_high and (rule.above is None or number(text) > rule.above)
    except ValueError as error:
        raise UserError(
            f"merge.exclude compares {rule.column} with a number, but {file} has '{text}'. "
            "Correct or empty that cell, or put a rule that excludes it first."
        ) from error


def exclude_by_rules(rows: pd.DataFrame, rules: Sequence[Exclusion]) -> None:
    for rule in rules:
        values = column_of(rows, rule.column, "merge.exclude").where(rows["reason"] == "", "")
        met = [_meets(rule, text, file) for text, file in zip(values, rows["file"], strict=True)]
        _exclude(rows, pd.Series(met, index=rows.index), rule.reason)


def exclude_leaked(rows: pd.DataFrame) -> None:
    """An external group that holds any training source's image is not external."""
    shared = rows["group"].isin(rows.loc[~rows["external"], "group"])
    _exclude(rows, rows["external"] & shared, "its group duplicates a training source's image")


def conflicting(rows: pd.DataFrame, copies: Sequence[Link]) -> "pd.Series[bool]":
    """Copies whose labels differ. An external label never condemns a training image."""
    external = rows["external"].to_numpy()
    picture = components(len(rows), [(a, b) for a, b in copies if external[a] == external[b]])
    usable = rows["finding"].where(rows["reason"] == "")
    return (usable.groupby(picture).transform("nunique") > 1) & usable.notna()


def exclude_conflicts(rows: pd.DataFrame) -> None:
    _exclude(rows, rows["conflict"], CONFLICT)


def refuse_pooling(rows: pd.DataFrame, settings: Merge) -> None:
    for column, setting in (("organ", "pool_organs"), ("modality", "pool_modalities")):
        known = rows[(rows["reason"] == "") & (rows[column] != "")]
        kinds = known.groupby(column)["source"].first()
        if len(kinds) > 1 and not getattr(settings, setting):
            found = " and ".join(f"{kind} ({source})" for kind, source in kinds.items())
            raise UserError(
                f"The study mixes {found}. If that is meant, run with --set merge.{setting}=true."
            )
