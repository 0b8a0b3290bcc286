"""Assigning groups to dev or test, and dev groups to folds."""

import datetime
import re
from collections import defaultdict

import pandas as pd

from lesionflow import progress
from lesionflow.cohort.columns import column_of
from lesionflow.cohort.ledger import Group, Ledger
from lesionflow.cohort.settings import Splits
from lesionflow.datasets.labels import SIDES, plain, worst
from lesionflow.digests import digest
from lesionflow.errors import UserError, counted


def _groups(rows: pd.DataFrame) -> list[Group]:
    """Training groups with a usable image. Excluded images still lend their keys."""
    keys: dict[object, set[str]] = defaultdict(set)
    usable = defaultdict(list)
    for row in rows[~rows["external"]].itertuples():
        keys[row.group] |= {digest("file", row.source, row.file)[:16], str(row.image)[:16]} - {""}
        if row.patient:
            keys[row.group].add(digest("patient", row.source, row.patient)[:16])
        if not row.reason:
            usable[row.group].append((str(row.source), str(row.finding)))
    return [
        Group(str(name), (own[0][0], worst(label for _, label in own)), frozenset(keys[name]))
        for name, own in usable.items()
    ]


def _day(text: str, settings: Splits) -> datetime.date:
    if settings.date_format and not re.match(r"\d{4}-\d\d-\d\d", text):
        return datetime.datetime.strptime(text, settings.date_format).date()
    parts = re.match(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d)$", text)
    if not parts:
        raise ValueError(text)
    return datetime.date(*(int(part) for part in parts.groups() if part))


def _side(text: str, file: str, settings: Splits) -> str:
    try:
        if settings.test_from:
            return "test" if _day(text, settings) >= settings.test_from else "dev"
        return SIDES[plain(text)]
    except ValueError as error:
        raise UserError(
            f"{file} has '{text}' as its {settings.date_column}, which is not a year-first date. "
            "Say how to read it with merge.splits.date_format, such as '%d/%m/%Y'."
        ) from error
    except KeyError as error:
        raise UserError(
            f"{file} has '{text}' as its {settings.column}. Use train, dev, val or test."
        ) from error


def _dictated_sides(usable: pd.DataFrame, settings: Splits) -> dict[str, set[str]]:
    column = settings.date_column if settings.test_from else settings.column
    sides = defaultdict(set)
    if column:
        values = column_of(usable, column, "merge.splits")
        for group, file, text in zip(usable["group"], usable["file"], values, strict=True):
            if text:
                sides[group].add(_side(text, file, settings))
            elif settings.test_from:
                sides[group].add("dev")  # an undated image cannot be shown to be later
    return sides


def _dictated_folds(dev: pd.DataFrame, settings: Splits) -> dict[str, set[str]]:
    folds: dict[str, set[str]] = defaultdict(set)
    if settings.fold_column:
        values = column_of(dev, settings.fold_column, "merge.splits.fold_column")
        values = dev["source"] if settings.by_source else values  # not a table's Source column
        names = sorted(set(values) - {""}, key=lambda name: (len(name), name))
        if len(names) != settings.folds:
            raise UserError(
                f"The column {settings.fold_column} has {counted(len(names), 'fold')}, but "
                f"merge.splits.folds is {settings.folds}. Make them equal."
            )
        for group, name in zip(dev["group"], values, strict=True):
            folds[group] |= {str(names.index(name))} if name else set()
    return folds


def assign_splits(rows: pd.DataFrame, settings: Splits, ledger: Ledger) -> list[str]:
    """Add the `split` and `fold` columns, extend the ledger, and return what was repaired."""
    groups = _groups(rows)
    usable = rows[~rows["external"] & (rows["reason"] == "")]
    dictated = _dictated_sides(usable, settings)
    way = settings.model_dump(mode="json", include={"column", "test_from"}, exclude_none=True)
    scheme = f"seed {settings.seed} test {settings.test_fraction} {digest(way)[:8] if way else ''}"
    if moved := sum(len(ledger.recorded(scheme.strip(), group)) > 1 for group in groups):
        progress.note(f"{counted(moved, 'group')} came to span dev and test, and moved to dev.")
    shares = {"dev": 1 - settings.test_fraction, "test": settings.test_fraction}
    sides = ledger.assign(scheme.strip(), groups, shares, dictated)
    rows["split"] = rows["group"].map(sides).astype(object).mask(rows["external"], "external")
    rows["split"] = rows["split"].mask(rows["reason"] != "", "excluded").astype(str)

    dev = rows[rows["split"] == "dev"]
    if settings.by_source:
        if (count := dev["source"].nunique()) < 2:
            raise UserError(
                f"merge.splits.by_source needs two training sources or more, but dev has {count}."
            )
        settings = settings.model_copy(update={"fold_column": "source", "folds": count})
    stated = _dictated_folds(dev, settings)
    folds = ledger.assign(
        f"{scheme.strip()} folds {settings.folds}" + (" stated" if stated else ""),
        [group for group in groups if sides[group.name] == "dev"],
        {str(fold): 1 / settings.folds for fold in range(settings.folds)},
        stated,
    )
    rows["fold"] = dev["group"].map(lambda name: int(folds[name])).astype("Int64")
    repairs = {"sides of the stated split, and went to dev": dictated, "stated folds": stated}
    said = [
        f"{counted(spanning, 'group')} of patients or copies spanned several {what}."
        for what, own in repairs.items()
        if (spanning := sum(len(found) > 1 for found in own.values()))
    ]
    if settings.column and (unstated := sum(own.name not in dictated for own in groups)):
        said.append(f"{counted(unstated, 'group')} had no stated split, and got one at random.")
    return said
