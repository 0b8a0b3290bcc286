"""What the audit found, in counts and sentences that name no file or patient."""

from collections.abc import Mapping

from pydantic import BaseModel

SUSPICIOUS, DAMNING = 0.7, 0.9


class Probe(BaseModel, frozen=True):
    """How well something other than the anatomy predicts the label."""

    source: str
    clue: str
    target: str
    n: int
    auc: float

    def warning(self) -> str | None:
        if self.auc < SUSPICIOUS:
            return None
        verb = "nearly give the label away" if self.auc >= DAMNING else "partly predict the label"
        return (
            f"In {self.source}, {self.clue} {verb} ({self.target}: AUC {self.auc:.2f} on "
            f"{self.n:,} images). A model can score well on them without learning the disease."
        )


class SourceFindings(BaseModel, frozen=True):
    name: str
    title: str
    external: bool
    citation: str
    caveats: list[str]
    labels: dict[str, int]
    splits: dict[str, int]
    excluded: dict[str, int]
    marks: dict[str, int]
    notices: dict[str, int]


class Findings(BaseModel, frozen=True):
    classes: tuple[str, ...]
    cohort: str
    """A hash of every usable case's pixels, outline, label, group and split."""
    sources: list[SourceFindings]
    pairs: int
    pairs_across_sources: int
    conflicts: int
    repairs: list[str]
    probes: list[Probe]
    folds_by_source: bool = False
    sealed: bool = False

    def covers(self, data: Mapping[str, str]) -> bool:
        """Whether results with these hashes of their data are of this cohort, and may be shown."""
        return data["cohort"] == self.cohort and ("sealed" in data or not self.sealed)

    def warnings(self) -> list[str]:
        lines = []
        if self.pairs:
            lines.append(
                f"{self.pairs:,} pairs of images are near-copies, {self.pairs_across_sources:,} of "
                "them across sources. A study keeps copies on one side of every split."
            )
        if self.conflicts:
            lines.append(f"{self.conflicts:,} images have a copy with another label.")
        lines += filter(None, (probe.warning() for probe in self.probes))
        lines += self.repairs
        return lines + [f"{own.name}: {caveat}" for own in self.sources for caveat in own.caveats]
