"""Shortcut probes: predicting the label from things that are not the anatomy."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from lesionflow.arrays import Floats, Mask, Tensor
from lesionflow.cohort.findings import Probe
from lesionflow.evaluation.metrics import auc

MARKS = ["calipers", "text", "doppler"]
_FOLDS = 5
_FEWEST_GROUPS = 10  # of each class; with fewer, chance alone often looks like a shortcut


def _cross_validated_auc(clues: Tensor, truth: Mask, groups: Tensor, *, tree: bool) -> float | None:
    if min(len(set(groups[truth])), len(set(groups[~truth]))) < _FEWEST_GROUPS:
        return None
    if (clues == clues[0]).all():
        return 0.5
    model = (
        DecisionTreeClassifier(min_samples_leaf=10, random_state=0)
        if tree
        else make_pipeline(StandardScaler(), LogisticRegression())
    )
    areas = []
    # Dealing the groups out in order of class stratifies them.
    fold = pd.Series(truth).groupby(groups).mean().rank(method="first")[groups].to_numpy() % _FOLDS
    for test in (fold == number for number in range(_FOLDS)):
        scores = model.fit(clues[~test], truth[~test]).predict_proba(clues[test])[:, -1]
        areas.append(auc(truth[test], scores, np.ones((1, len(scores))))[0])
    return round(float(np.nanmean(areas)), 4)


def _probe(
    source: str, clue: str, rows: pd.DataFrame, clues: Tensor, column: str, wanted: str
) -> Iterator[Probe]:
    truth, groups = (rows[column] == wanted).to_numpy(), rows["group"].to_numpy()
    # Sizes act as a look-up table, not a trend.
    area = _cross_validated_auc(clues.astype(float), truth, groups, tree="sizes" in clue)
    if area is not None:
        yield Probe(source=source, clue=clue, target=f"{wanted} or not", n=len(rows), auc=area)


def run_probes(
    rows: pd.DataFrame, positive: str, shapes: Callable[[Sequence[str]], Floats]
) -> list[Probe]:
    """Each probe's AUC is the mean over five grouped folds."""
    usable = rows[rows["split"] != "excluded"]
    task = usable[usable["in_task"]]
    probes: list[Probe] = []
    if task["source"].nunique() > 1:
        names = pd.get_dummies(task["source"]).to_numpy()
        probes += _probe("the study", "the sources' names", task, names, "label", positive)
    for name, own in task.groupby("source"):
        source, drawn = str(name), own[own["outline"] != ""]
        everything = usable[usable["source"] == name]
        for clue, among, clues in (
            ("the image sizes", own, own[["file_height", "file_width"]].to_numpy()),
            ("the burned-in marks", own, own[MARKS].to_numpy()),
            ("the missing outlines", own, (own[["outline"]] != "").to_numpy()),
            ("the outlines alone", drawn, shapes(list(drawn["outline"]))),
        ):
            probes += _probe(source, clue, among, clues, "label", positive)
        if not (own["finding"] == "normal").any():  # warn before the task takes them in
            outlined = (everything[["outline"]] != "").to_numpy()
            probes += _probe(
                source, "the missing outlines", everything, outlined, "finding", "normal"
            )
    return probes
