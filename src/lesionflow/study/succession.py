"""Setting the champion beside a study's present cohort: its new patients, and its challenger."""

import pandas as pd
from pydantic import BaseModel
from scipy import stats

from lesionflow.cohort.findings import Findings
from lesionflow.evaluation.comparison.result import ALPHA
from lesionflow.evaluation.gate import Gate
from lesionflow.evaluation.intervals import Estimate, estimate
from lesionflow.evaluation.promotion import Evidence, weigh
from lesionflow.evaluation.slices import classes_of, outcomes_of
from lesionflow.inference.predictor import Predictor
from lesionflow.inference.rescoring import STORED, rescored, scans_of
from lesionflow.methods.familiarity import UNUSUAL_SHARE, is_unusual
from lesionflow.methods.states import part
from lesionflow.study.frames import read_labelled_cases, read_results
from lesionflow.study.layout import Layout
from lesionflow.study.packs import PIXELS, Packs
from lesionflow.study.storage import read_document


class Arrivals(BaseModel, frozen=True):
    """The champion on groups that have joined since it was trained, and how they differ."""

    images: int
    groups: int
    metrics: dict[str, Estimate]
    positive_share: float
    trained_positive_share: float
    unusual_share: float
    """Of groups whose texture is further from the training images' than 95% of those are."""
    drift: list[str]


class Champion:
    def __init__(self, layout: Layout, model: Predictor, known: pd.DataFrame) -> None:
        """`known` has the `case_id`, `image`, `split` and `label` of its cohort."""
        self._model, self._known = model, known
        self._packs = Packs(layout.ingest.glob(f"*/{PIXELS}"))
        self._cases = read_labelled_cases(layout.merge)
        classes = read_document(layout.merge / "findings.json", Findings).classes
        self.has_the_task = classes == model.classes

    def _apart_from(self, known: pd.DataFrame) -> pd.DataFrame:
        """The cases that it can score, in groups with none of these files or pixels."""
        cases = self._cases
        met = cases["case_id"].isin(known["case_id"]) | cases["image"].isin(known["image"])
        eligible = cases["in_task"] & ((cases["outline"] != "") | (not self._model.outlined))
        return cases[eligible & ~cases["group"].isin(cases.loc[met, "group"])]

    def on_arrivals(self) -> Arrivals | None:
        new = self._apart_from(self._known).query("split != 'external'")
        if new.empty or not self.has_the_task:
            return None
        outcomes = rescored(self._model, self._packs, new, "The champion, on new patients")
        # The tests take one image of each group, since the others are not independent.
        each, positive = new.drop_duplicates("group"), self._model.classes[-1]
        familiar = part(self._model.bundle.state, "familiar")
        unusual = sum(is_unusual(familiar, own.pixels) for own in scans_of(self._packs, each))
        sick = int((each["label"] == positive).sum())
        usual = float((self._known.query("split == 'dev'")["label"].dropna() == positive).mean())
        drift = []
        if stats.binomtest(unusual, len(each), UNUSUAL_SHARE, "greater").pvalue < ALPHA:
            drift.append(f"{unusual} of {len(each)} new groups have a texture unusual in training.")
        if stats.binomtest(sick, len(each), usual).pvalue < ALPHA:
            drift.append(
                f"{sick} of {len(each)} new groups are {positive}, against {usual:.0%} in training."
            )
        return Arrivals(
            images=len(new),
            groups=len(each),
            metrics=estimate(outcomes, 2000, 0),
            positive_share=sick / len(each),
            trained_positive_share=usual,
            unusual_share=unusual / len(each),
            drift=drift,
        )

    def against(self, test: pd.DataFrame, gate: Gate) -> Evidence:
        """`test` has the challenger's predictions."""
        if not self.has_the_task:
            why = "the task has changed, so the two cannot be compared"
            return Evidence(images=0, groups={}, objections=[why])
        unseen = self._apart_from(self._known.query("split == 'dev'"))
        rows, classes = test.merge(unseen[["case_id", *STORED]], on="case_id"), self._model.classes
        own = (
            rescored(self._model, self._packs, rows, "The champion, on test") if len(rows) else None
        )
        return weigh(outcomes_of(rows, classes), own, classes, gate)


def judge(layout: Layout, recipe: str, champion: Champion | None, gate: Gate) -> Evidence:
    rows = read_results(layout.recipe(recipe).results / "predictions.csv")
    test, classes = rows[rows["split"] == "test"], classes_of(rows)
    if champion:
        return champion.against(test, gate)
    return weigh(outcomes_of(test, classes), None, classes, gate)
