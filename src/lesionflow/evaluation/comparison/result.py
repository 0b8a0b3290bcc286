"""A comparison's results: what the terminal, the tables and the figures all show."""

from pydantic import BaseModel

from lesionflow.evaluation.intervals import Estimate

ALPHA = 0.05


def p_text(p: float | None) -> str:
    return "undefined" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


class Difference(BaseModel, frozen=True):
    """One two-sided test of the first entry minus the second. None stands for undefined."""

    method: str
    metric: str = "auc"
    estimate: Estimate = Estimate(value=None)
    statistic: float | None = None
    rank_biserial: float | None = None
    p: float | None = None
    p_holm: float | None = None
    """Adjusted over the slice's pairs."""
    note: str = ""
    """Why the test is undefined, or cannot be taken at face value."""


class Pair(BaseModel, frozen=True):
    first: str
    second: str
    tests: dict[str, Difference]
    """`delong`, `bootstrap` and `brier`; in cross-validation also `t` and `wilcoxon`."""

    def lead_of(self, name: str, test: Difference) -> Estimate:
        """A test's estimate as this entry minus the other."""
        own = test.estimate
        if name == self.first:
            return own
        value, low, high = (None if x is None else 0 - x for x in (own.value, own.high, own.low))
        return Estimate(value=value, low=low, high=high)

    def deciding(self) -> Difference:
        """DeLong's test, unless the t-test, which also allows for training sets, is less sure."""
        delong, folds = self.tests["delong"], self.tests.get("t")
        if folds is None or folds.p_holm is None or delong.p_holm is None:
            return delong
        return folds if folds.p_holm > delong.p_holm else delong

    def differs(self) -> bool:
        test = self.deciding()
        # The folds' mean can favour one entry, and their pooled images the other.
        gaps = (own.estimate.value for key, own in self.tests.items() if key in ("delong", "t"))
        agree = len({gap > 0 for gap in gaps if gap is not None}) == 1
        return test.p_holm is not None and test.p_holm < ALPHA and agree


class Ranking(BaseModel, frozen=True):
    """Friedman's test of the folds' AUCs. Rank 1 is the best."""

    folds: int = 0
    over: str = "folds"
    """What `folds` counts."""
    mean_ranks: dict[str, float] = {}
    statistic: float | None = None
    p: float | None = None
    kendall_w: float | None = None
    critical_difference: float | None = None
    """Mean ranks further apart than this differ by Nemenyi's test."""
    note: str = ""

    def __str__(self) -> str:
        if self.p is None:
            return f"Friedman's test is undefined: {self.note}."
        return (
            f"Friedman's test over {self.folds} {self.over}: p {p_text(self.p)}, Kendall's W "
            f"{self.kendall_w:.2f}{self.note and '; '}{self.note}."
        )


class Score(BaseModel, frozen=True):
    track: str
    lost: int
    """Images of the slice that this entry scored, and another did not."""
    auc: Estimate
    brier: Estimate


class SliceComparison(BaseModel, frozen=True):
    """Cross-validation, test or one external source, on the images that all entries share."""

    title: str
    split: str
    n: int
    groups: int
    scores: dict[str, Score]
    """By entry, from the highest AUC down."""
    pairs: list[Pair]
    ranking: Ranking | None = None
    """For cross-validation of three entries or more."""

    @property
    def leader(self) -> str:
        return next(iter(self.scores))

    def pair(self, one: str, other: str) -> Pair:
        return next(own for own in self.pairs if {own.first, own.second} == {one, other})


class Comparison(BaseModel, frozen=True):
    finding: list[str]
    """In plain words."""
    notes: list[str]
    """What was left out, and what to bear in mind."""
    headline: str
    """The title of the slice that the finding is about."""
    classes: tuple[str, ...]
    shared: int
    slices: list[SliceComparison]
