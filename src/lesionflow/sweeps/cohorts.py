"""A cell's own cohort: under other `merge` params, or with dev dealt into other folds."""

import shutil

import pandas as pd

from lesionflow.cohort.ledger import Group, Ledger
from lesionflow.cohort.settings import Merge
from lesionflow.datasets.labels import worst
from lesionflow.study.cache import Cache
from lesionflow.study.frames import read_frame, write_frame
from lesionflow.study.ingested import Ingested
from lesionflow.study.layout import Layout, RecipePaths


def merge_again(layout: Layout, settings: Merge, before: RecipePaths, after: RecipePaths) -> None:
    """The study's ledger keeps each group on its side, and is not extended."""
    from lesionflow.cohort.assembly import assemble
    from lesionflow.study.cases import write_cases

    sources = {folder.name: Ingested.read(folder) for folder in before.ingested}
    ledger, cache = Ledger.read(layout.ledger), Cache(layout.cache)
    write_cases(after.merge, assemble(sources, settings, ledger, layout.overrides, cache))


def read_cases(paths: RecipePaths) -> tuple[pd.DataFrame, pd.DataFrame]:
    return read_frame(paths.merge / "cases.parquet"), read_frame(paths.merge / "labels.parquet")


def write_tables(
    before: RecipePaths, after: RecipePaths, cases: pd.DataFrame, labels: pd.DataFrame
) -> None:
    write_frame(after.merge / "cases.parquet", cases)
    write_frame(after.merge / "labels.parquet", labels)
    shutil.copyfile(before.merge / "classes.json", after.merge / "classes.json")


def dealt(cases: pd.DataFrame, labels: pd.DataFrame, folds: int, repeat: int) -> pd.DataFrame:
    """With dev's groups in new folds, stratified as the study's are."""
    dev = cases[cases["split"] == "dev"]
    dev = dev.assign(label=dev["case_id"].map(labels.set_index("case_id")["label"]).fillna(""))
    groups = [
        Group(str(name), (own["source"].max(), worst(filter(None, own["label"]))), frozenset())
        for name, own in dev.groupby("group")
    ]
    shares = dict.fromkeys(map(str, range(folds)), 1 / folds)
    sides = Ledger().assign(f"repeat {repeat}", groups, shares, {})
    return cases.assign(fold=dev["group"].map(sides).astype(int).astype("Int64"))


def deal_again(folds: int, repeat: int, before: RecipePaths, after: RecipePaths) -> None:
    cases, labels = read_cases(before)
    write_tables(before, after, dealt(cases, labels, folds, repeat), labels)
