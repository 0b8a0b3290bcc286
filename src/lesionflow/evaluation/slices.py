"""Scoring predictions by split and source."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from lesionflow.arrays import Floats
from lesionflow.evaluation.curves import probability_curve
from lesionflow.evaluation.intervals import Estimate, estimate, intervals
from lesionflow.evaluation.isotonic import isotonic
from lesionflow.evaluation.metrics import Outcomes, calibration, confusion, metrics
from lesionflow.evaluation.subgroups import score_birads, score_subgroups
from lesionflow.evaluation.summary import ALL, Slice
from lesionflow.evaluation.units import UNITS, aggregate


def classes_of(rows: pd.DataFrame) -> tuple[str, ...]:
    return tuple(name.removeprefix("p_") for name in rows.filter(regex="^p_").columns)


def outcomes_of(rows: pd.DataFrame, classes: tuple[str, ...]) -> Outcomes:
    return Outcomes(
        labels=rows["label"].map(classes.index).to_numpy(int),
        predicted=rows["predicted"].map(classes.index).to_numpy(int),
        probabilities=rows[[f"p_{name}" for name in classes]].to_numpy(),
        groups=pd.factorize(rows["group"])[0],
    )


def with_isotonic(predictions: pd.DataFrame, classes: tuple[str, ...]) -> pd.DataFrame:
    """Adds an `isotonic_<class>` column for each class."""
    outcomes = outcomes_of(predictions, classes)
    folds = predictions["fold"].where(predictions["split"] == "dev").fillna(-1).to_numpy(int)
    mapped = isotonic(outcomes.probabilities, outcomes.labels, folds)
    return predictions.assign(
        **{f"isotonic_{name}": mapped[:, n] for n, name in enumerate(classes)}
    )


def _detection(one: Slice, rows: pd.DataFrame, normals: pd.DataFrame | None) -> dict[str, float]:
    if "detected" not in rows:
        return {}
    found = {"undetected": (~rows["detected"]).sum(), "dice": rows["dice"].mean()}
    if normals is not None:
        sources = normals["source"] if one.source == ALL else one.source
        outlined = normals["detected"][
            normals["split"].eq(one.split) & normals["source"].eq(sources)
        ]
        found |= {"normals": len(outlined) or None, "false_outlines": outlined.mean()}
    return {name: round(float(value), 6) for name, value in found.items() if pd.notna(value)}


def _score(rows: pd.DataFrame, classes: tuple[str, ...], resamples: int, seed: int) -> Slice:
    """The rows, which are of one split, as a pool of their sources."""
    outcomes, several = outcomes_of(rows, classes), len(classes) > 2
    versions = {"Platt": outcomes.probabilities}
    if f"isotonic_{classes[0]}" in rows:
        versions["isotonic"] = rows[[f"isotonic_{name}" for name in classes]].to_numpy()

    def statistic(weights: Floats) -> dict[str, Floats]:
        values = metrics(outcomes, weights, by_class=several)
        if "isotonic" in versions:
            other = calibration(replace(outcomes, probabilities=versions["isotonic"]), weights)
            values |= {f"isotonic.{name}": own for name, own in other.items()}
        return values

    found: dict[str, dict[str, Estimate]] = {}
    for key, own in intervals(statistic, outcomes.groups, resamples, seed).items():
        part, _, name = key.rpartition(".")
        found.setdefault(part, {})[name] = own
    curves = (
        probability_curve(
            classes[which], outcomes.labels == which, {k: v[:, which] for k, v in versions.items()}
        )
        for which in outcomes.positives()
    )
    return Slice(
        split=rows["split"].iloc[0],
        source=ALL,
        n=len(rows),
        groups=rows["group"].nunique(),
        metrics=found[""],
        confusion=confusion(outcomes).tolist(),
        curves=list(filter(None, curves)),
        by_class={name: found[str(n)] for n, name in enumerate(classes) if several},
        isotonic=found.get("isotonic", {}),
    )


def _slices(
    predictions: pd.DataFrame, classes: tuple[str, ...], resamples: int, seed: int
) -> Iterator[tuple[Slice, pd.DataFrame]]:
    for split in ("dev", "test", "external"):
        rows = predictions[predictions["split"] == split]
        if rows.empty:
            continue
        pooled = _score(rows, classes, resamples, seed)
        yield pooled, rows
        for source, own in rows.groupby("source"):
            scored = pooled if len(own) == len(rows) else _score(own, classes, resamples, seed)
            yield scored.model_copy(update={"source": source}), own


def score_slices(
    predictions: pd.DataFrame,
    classes: tuple[str, ...],
    resamples: int,
    seed: int,
    *,
    normals: pd.DataFrame | None = None,
    by_source: bool = False,
) -> list[Slice]:
    """Per image. The slices that are shown also get subgroups and BI-RADS, given those columns.

    `normals` says which normal images got an outline, and `by_source` that each fold is a source.
    """
    slices = []
    for one, rows in _slices(predictions, classes, resamples, seed):
        more: dict[str, object] = {"detection": _detection(one, rows, normals)}
        more["left_out"] = by_source and one.split == "dev" and one.source != ALL
        if one.is_shown:
            outcomes = outcomes_of(rows, classes)
            more["subgroups"] = score_subgroups(rows, outcomes, resamples, seed)
            if "birads" in rows:
                categories = rows["birads"].to_numpy(float)
                more["birads"] = score_birads(categories, outcomes, classes[-1], resamples, seed)
        slices.append(one.model_copy(update=more))
    return slices


def score_units(
    predictions: pd.DataFrame, classes: tuple[str, ...], resamples: int, seed: int
) -> dict[str, list[Slice]]:
    """Per lesion and per patient, for each split in which one of them has several images."""
    units = {}
    for unit in (own for own in UNITS if own in predictions):
        known = predictions[predictions[unit] != ""]
        # External sources are never pooled for show, so each answers for itself.
        side = known["split"] + known["source"].where(known["split"] == "external", "")
        rows = known[known[unit].duplicated().groupby(side).transform("any")]
        if len(rows):
            scored = _slices(aggregate(rows, unit, classes), classes, resamples, seed)
            units[unit] = [one for one, _ in scored]
    return units


def score_folds(
    predictions: pd.DataFrame, classes: tuple[str, ...]
) -> dict[int, dict[str, float | None]]:
    dev = predictions[predictions["split"] == "dev"]
    return {
        int(fold): {
            name: found.value
            for name, found in estimate(
                outcomes_of(dev[dev["fold"] == fold], classes), 0, 0
            ).items()
        }
        for fold in sorted(dev["fold"].unique())
    }
