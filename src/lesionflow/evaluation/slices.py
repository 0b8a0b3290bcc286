"""Scoring predictions by split and source."""

import numpy as np
import pandas as pd

from lesionflow.evaluation.intervals import estimate
from lesionflow.evaluation.metrics import Outcomes, against_rest, confusion, roc_curve
from lesionflow.evaluation.summary import ALL, Curve, Slice


def _outcomes(rows: pd.DataFrame, classes: tuple[str, ...]) -> Outcomes:
    return Outcomes(
        labels=rows["label"].map(classes.index).to_numpy(int),
        predicted=rows["predicted"].map(classes.index).to_numpy(int),
        probabilities=rows[[f"p_{name}" for name in classes]].to_numpy(),
        groups=pd.factorize(rows["group"])[0],
    )


def _curves(outcomes: Outcomes, classes: tuple[str, ...]) -> list[Curve]:
    curves = []
    for which in outcomes.positives():
        truth = outcomes.labels == which
        if truth.any() and not truth.all():
            rates = roc_curve(truth, outcomes.probabilities[:, which])
            false, true = (np.round(rate, 4).tolist() for rate in rates)
            curves.append(Curve(label=classes[which], false_rate=false, true_rate=true))
    return curves


def _by_class(outcomes: Outcomes, classes: tuple[str, ...]) -> dict[str, dict[str, float | None]]:
    once = np.ones((1, len(outcomes.labels)))
    return {
        name: {
            metric: None if np.isnan(value) else round(value, 6)
            for metric, (value,) in against_rest(outcomes, which, once).items()
        }
        for which, name in enumerate(classes if len(classes) > 2 else ())
    }


def _detection(rows: pd.DataFrame) -> dict[str, float]:
    if "detected" not in rows:
        return {}
    overlap = {"dice": round(rows["dice"].mean(), 6)} if rows["dice"].notna().any() else {}
    return {"undetected": (~rows["detected"]).sum(), **overlap}


def score_slices(
    predictions: pd.DataFrame, classes: tuple[str, ...], resamples: int, seed: int
) -> list[Slice]:
    slices = []
    for split in ("dev", "test", "external"):
        rows = predictions[predictions["split"] == split]
        for source, own in [(ALL, rows), *rows.groupby("source")] if len(rows) else []:
            outcomes = _outcomes(own, classes)
            slices.append(
                Slice(
                    split=split,
                    source=str(source),
                    n=len(own),
                    groups=own["group"].nunique(),
                    metrics=estimate(outcomes, resamples, seed),
                    confusion=confusion(outcomes).tolist(),
                    curves=_curves(outcomes, classes),
                    detection=_detection(own),
                    by_class=_by_class(outcomes, classes),
                )
            )
    return slices


def score_folds(
    predictions: pd.DataFrame, classes: tuple[str, ...]
) -> dict[int, dict[str, float | None]]:
    dev = predictions[predictions["split"] == "dev"]
    return {
        int(fold): {
            name: found.value
            for name, found in estimate(_outcomes(dev[dev["fold"] == fold], classes), 0, 0).items()
        }
        for fold in sorted(dev["fold"].unique())
    }
