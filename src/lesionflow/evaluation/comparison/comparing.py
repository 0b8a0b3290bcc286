"""From named predictions to a comparison."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from lesionflow.arrays import Floats
from lesionflow.errors import UserError, counted
from lesionflow.evaluation.comparison.bootstrap import PairedBootstrap
from lesionflow.evaluation.comparison.delong import delong, groups_per_class
from lesionflow.evaluation.comparison.entries import UNKNOWN_TRACK, Entry, same_folds, usable
from lesionflow.evaluation.comparison.finding import finding, headline
from lesionflow.evaluation.comparison.folds import T_TEST, WILCOXON, corrected_t, wilcoxon
from lesionflow.evaluation.comparison.friedman import friedman
from lesionflow.evaluation.comparison.holm import holm
from lesionflow.evaluation.comparison.result import (
    Comparison,
    Difference,
    Pair,
    Ranking,
    Score,
    SliceComparison,
)
from lesionflow.evaluation.intervals import estimate
from lesionflow.evaluation.metrics import Outcomes, auc, macro

_FEW_GROUPS = 10
_OTHER_FOLDS = "an entry was trained on other folds than the study's"

Families = dict[str, list[Difference]]
"""Each test's results, in the order of `_couples`."""


def _couples(count: int) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(count), 2))


def _slices(cohort: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    sides = {"cross-validation": cohort["split"] == "dev", "test": cohort["split"] == "test"}
    yield from ((title, cohort[side]) for title, side in sides.items() if side.any())
    for source, cases in cohort[cohort["split"] == "external"].groupby("source"):
        yield f"external: {source!s}", cases


def _outcomes(rows: pd.DataFrame, cases: pd.DataFrame, classes: tuple[str, ...]) -> Outcomes:
    """Decisions are only a placeholder: no metric that is compared depends on them."""
    probabilities = rows.loc[cases.index, [f"p_{name}" for name in classes]].to_numpy(float)
    return Outcomes(
        labels=cases["label"].map(classes.index).to_numpy(int),
        predicted=probabilities.argmax(1),
        probabilities=probabilities,
        groups=pd.factorize(cases["group"])[0],
    )


def _over_cases(outcomes: Sequence[Outcomes], resamples: int, seed: int) -> Families:
    couples, drawn = _couples(len(outcomes)), PairedBootstrap(outcomes, resamples, seed)
    return {
        "delong": [delong(outcomes[a], outcomes[b]) for a, b in couples],
        "bootstrap": [drawn.difference(a, b, "auc") for a, b in couples],
        "brier": [drawn.difference(a, b, "brier") for a, b in couples],
    }


def _fold_areas(outcomes: Sequence[Outcomes], cases: pd.DataFrame) -> Floats:
    """Each entry's AUC in each fold that has every class."""
    weights = pd.get_dummies(cases["fold"]).to_numpy(float).T
    areas = np.array([macro(auc, own, weights) for own in outcomes])
    return areas[:, ~np.isnan(areas[0])]


def _over_folds(areas: Floats, alike: Sequence[bool], folds: int) -> Families:
    families: Families = {"t": [], "wilcoxon": []}
    for a, b in _couples(len(areas)):
        if alike[a] and alike[b]:
            families["t"].append(corrected_t(areas[a] - areas[b], folds))
            families["wilcoxon"].append(wilcoxon(areas[a] - areas[b]))
        else:
            families["t"].append(Difference(method=T_TEST, note=_OTHER_FOLDS))
            families["wilcoxon"].append(Difference(method=WILCOXON, note=_OTHER_FOLDS))
    return families


def _pairs(names: Sequence[str], families: Families) -> list[Pair]:
    adjusted = {key: holm(family) for key, family in families.items()}
    return [
        Pair(first=names[a], second=names[b], tests={key: own[i] for key, own in adjusted.items()})
        for i, (a, b) in enumerate(_couples(len(names)))
    ]


def _cautions(entries: Sequence[Entry], slices: Sequence[SliceComparison]) -> Iterator[str]:
    if len({own.track.partition(",")[0] for own in entries} - {UNKNOWN_TRACK}) > 1:
        yield "The tracks differ: an outlined entry is given the expert's outline as well."
    if any(one.split == "dev" for one in slices):
        for own in (own for own in entries if "fold" not in own.predictions):
            yield f"{own.name} has no fold column. Its dev rows are taken to be out of fold."


def _nothing_shared(rows: Mapping[str, pd.DataFrame], notes: Sequence[str]) -> UserError:
    sizes = ", ".join(f"{name} has {len(own):,}" for name, own in rows.items())
    advice = f"The entries share no image ({sizes}). Compare fewer, or score the same images."
    return UserError("\n".join([advice, *notes]))


def compare(
    entries: Sequence[Entry],
    cohort: pd.DataFrame,
    classes: tuple[str, ...],
    *,
    resamples: int = 2000,
    seed: int = 0,
) -> Comparison:
    """Compare two entries or more, of distinct names, on the cases that all of them share.

    `cohort` has each scorable case's `case_id`, `source`, `label`, `group`, `split` and `fold`.
    """
    cohort, names = cohort.set_index("case_id"), [own.name for own in entries]
    rows, notes = {}, []
    for entry in entries:
        rows[entry.name], left_out = usable(entry, cohort, classes)
        notes += left_out
    shared = functools.reduce(pd.Index.intersection, (own.index for own in rows.values()))
    if shared.empty:
        raise _nothing_shared(rows, notes)

    slices = []
    for title, whole in _slices(cohort):
        cases = whole[whole.index.isin(shared)]
        had = {name: int(own.index.isin(whole.index).sum()) for name, own in rows.items()}
        if cases.empty:
            sizes = ", ".join(f"{name} has {count:,}" for name, count in had.items())
            notes.append(f"On {title}, the entries share no image ({sizes}).")
            continue
        outcomes = [_outcomes(own, cases, classes) for own in rows.values()]
        if 0 < (fewest := groups_per_class(outcomes[0]).min()) < _FEW_GROUPS:
            few = counted(fewest, "group")
            notes.append(f"On {title}, a class has only {few}: intervals and tests are rough.")
        scores = {}
        for entry, own in zip(entries, outcomes, strict=True):
            found, lost = estimate(own, resamples, seed), had[entry.name] - len(cases)
            scores[entry.name] = Score(
                track=entry.track, lost=lost, auc=found["auc"], brier=found["brier"]
            )
        families, ranking = _over_cases(outcomes, resamples, seed), None
        if (split := cases["split"].iloc[0]) == "dev":
            areas = _fold_areas(outcomes, cases)
            alike = [same_folds(own, cases) for own in rows.values()]
            families |= _over_folds(areas, alike, folds := whole["fold"].nunique())
            if len(entries) > 2:
                ranking = friedman(names, areas) if all(alike) else Ranking(note=_OTHER_FOLDS)
            if areas.shape[1] < folds:
                notes.append(f"Only {areas.shape[1]} of {folds} folds have an AUC to test.")
        slices.append(
            SliceComparison(
                title=title,
                split=split,
                n=len(cases),
                groups=cases["group"].nunique(),
                scores=dict(sorted(scores.items(), key=lambda own: -(own[1].auc.value or 0))),
                pairs=_pairs(names, families),
                ranking=ranking,
            )
        )
    return Comparison(
        finding=finding(slices),
        notes=[*notes, *_cautions(entries, slices)],
        headline=headline(slices).title,
        classes=classes,
        shared=len(shared),
        slices=slices,
    )
