"""A recipe's results: what the terminal, the report and MLflow all show."""

from typing import Any

from pydantic import BaseModel

from lesionflow.evaluation.intervals import Estimate

ALL = "all"
"""Stands for a split's sources pooled."""


class Curve(BaseModel, frozen=True):
    label: str
    false_rate: list[float]
    true_rate: list[float]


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
    """Where lesions are looked for: `undetected` images, and mean `dice` over outlined ones."""
    by_class: dict[str, dict[str, float | None]] = {}
    """With more than two classes, each one's metrics against the rest."""

    @property
    def title(self) -> str:
        kind = "cross-validation" if self.split == "dev" else self.split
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

    @property
    def kind(self) -> str:
        return f"{self.track}, reduced" if self.reduced else self.track

    def pooled(self, split: str) -> Slice | None:
        return next((one for one in self.slices if (one.split, one.source) == (split, ALL)), None)

    def shown(self) -> list[Slice]:
        """Cross-validation, test, and each external source."""
        return [one for one in self.slices if (one.source == ALL) != (one.split == "external")]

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
            for name, found in one.metrics.items():
                values |= {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}
            return values

        top = self.headline()
        tree: dict[str, Any] = {
            "track": self.track,
            "reduced": bool(self.reduced),
            "threshold": self.threshold,
            "ineligible": self.ineligible,
            "headline": {"split": top.split, "source": top.source, **flat(top)},
        }
        for one in self.slices:
            tree.setdefault(one.split, {})[one.source] = flat(one)
        return tree
