"""A recipe's results: what the terminal, the report and MLflow all show."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from lesionflow.evaluation.intervals import Estimate

ALL = "all"
"""Stands for a split's sources pooled."""


def _as_estimate(given: Any) -> Any:
    """Older summaries hold each class's figures as bare numbers."""
    return given if isinstance(given, dict | Estimate) else {"value": given}


class Reliability(BaseModel, frozen=True):
    """For each bin that has cases: their mean probability, the class's share, and their number."""

    stated: list[float]
    observed: list[float]
    counts: list[int]


class Curve(BaseModel, frozen=True):
    """One class against the rest."""

    label: str
    false_rate: list[float]
    true_rate: list[float]
    reliability: dict[str, Reliability] = {}
    """By the name of the calibration."""
    net_benefit: list[float] = []
    """At each of `curves.THRESHOLDS`."""


class Subgroup(BaseModel, frozen=True):
    """The images that share a value in a column, with the last class scored against the rest."""

    column: str
    value: str
    n: int
    positives: int
    metrics: dict[str, Estimate]


class Reading(BaseModel, frozen=True):
    """The radiologists' BI-RADS and the model, on the images that have a category."""

    n: int
    positives: int
    radiologists: dict[str, Estimate]
    model: dict[str, Estimate]
    curve: Curve | None


class Points(BaseModel, frozen=True):
    split: str
    label: str
    x: list[float]
    y: list[float]


class Insights(BaseModel, frozen=True):
    """What a recipe learned, so far as its steps can say."""

    epochs: dict[str, list[float]] = {}
    """Each network's losses, named by network, curve and fold."""
    importance: dict[str, float] = {}
    rules: list[str] = []
    scatter: list[Points] = []

    def of_dev(self) -> "Insights":
        return self.model_copy(update={"scatter": [p for p in self.scatter if p.split == "dev"]})


class Slice(BaseModel, frozen=True):
    """The figures of one source, or all of them, within one split."""

    split: str
    source: str
    n: int
    groups: int
    metrics: dict[str, Estimate]
    confusion: list[list[int]]
    curves: list[Curve]
    detection: dict[str, float] = {}
    """Where lesions are looked for: `undetected` images, and mean `dice` over outlined ones.

    With normal images, in the task or not: their number, and the share with `false_outlines`.
    """
    by_class: dict[str, dict[str, Annotated[Estimate, BeforeValidator(_as_estimate)]]] = {}
    """With more than two classes, each one's metrics against the rest."""
    isotonic: dict[str, Estimate] = {}
    """Brier and ECE, had the probabilities been calibrated by isotonic regression."""
    subgroups: list[Subgroup] = []
    birads: Reading | None = None
    left_out: bool = False
    """Whether this is a dev source that was scored by a model of the other sources."""

    @property
    def is_shown(self) -> bool:
        """Cross-validation and test are shown pooled, and unseen sources one by one."""
        return self.left_out or (self.source == ALL) != (self.split == "external")

    @property
    def title(self) -> str:
        kind = "cross-validation" if self.split == "dev" else self.split
        kind = "left out" if self.left_out else kind
        return kind if self.source == ALL else f"{kind}: {self.source}"


class Summary(BaseModel, frozen=True):
    recipe: str
    track: str
    classes: tuple[str, ...]
    threshold: float | None
    ineligible: int
    slices: list[Slice]
    folds: dict[int, dict[str, float | None]]
    params: dict[str, Any]
    data: dict[str, str]
    reduced: list[str] = []
    """Where the recipe takes fewer epochs, pixels or images than its paper."""
    insights: Insights = Insights()
    units: dict[str, list[Slice]] = {}
    """The slices per `lesion` and per `patient`, where those are not the same as per image."""
    withheld: list[str] = []
    """Kept columns that make no subgroups, since their values could identify someone."""
    versions: dict[str, str] = {}
    interval: str = "percentile"
    """The kind of bootstrap interval. The default describes summaries that do not say."""

    @property
    def sealed(self) -> bool:
        return "sealed" in self.data

    @property
    def adapted(self) -> bool:
        """Whether the model looked at an external source's unlabelled images."""
        return "adapt" in self.params.get("train", {})

    @property
    def kind(self) -> str:
        return ", ".join(
            [self.track, *["reduced"] * bool(self.reduced), *["adapted"] * self.adapted]
        )

    def pooled(self, split: str) -> Slice | None:
        return next((one for one in self.slices if (one.split, one.source) == (split, ALL)), None)

    def by_unit(self) -> dict[str, list[Slice]]:
        return {"image": self.slices, **self.units}

    def shown(self, unit: str = "image") -> list[Slice]:
        """Cross-validation, test, and each external source."""
        return [one for one in self.by_unit()[unit] if one.is_shown]

    def headline(self) -> Slice:
        """The worst external source; else test; else cross-validation."""
        for split in ("external", "test"):
            scored = [
                one
                for one in self.shown()
                if one.split == split and one.metrics["auc"].value is not None
            ]
            if scored:
                return min(scored, key=lambda one: one.metrics["auc"].value or 0)
        return self.shown()[0]

    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""

        def flat(one: Slice) -> dict[str, Any]:
            values: dict[str, Any] = {"n": one.n, "groups": one.groups, **one.detection}
            isotonic = {f"isotonic_{name}": found for name, found in one.isotonic.items()}
            for name, found in (one.metrics | isotonic).items():
                values |= {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}
            return values

        def nested(slices: Iterable[Slice]) -> dict[str, Any]:
            splits: dict[str, Any] = {}
            for one in slices:
                splits.setdefault(one.split, {})[one.source] = flat(one)
            return splits

        top = self.headline()
        return {
            "track": self.track,
            "reduced": bool(self.reduced),
            "adapted": self.adapted,
            "sealed": self.sealed,
            "threshold": self.threshold,
            "ineligible": self.ineligible,
            "headline": {"split": top.split, "source": top.source, **flat(top)},
            **nested(self.slices),
            **{f"per_{unit}": nested(slices) for unit, slices in self.units.items()},
        }
