"""Where everything lives in a study. dvc.yaml names the same paths."""

from dataclasses import dataclass
from pathlib import Path

from lesionflow.errors import UserError


@dataclass(frozen=True)
class RecipePaths:
    """The inputs and outputs of one recipe's stages."""

    name: str
    ingested: tuple[Path, ...]
    merge: Path
    mask: Path
    augment: Path
    transform: Path
    extract: Path
    select: Path
    train: Path
    results: Path
    summary: Path
    explanation: Path
    scored: Path
    cache: Path

    @property
    def bundle(self) -> Path:
        return self.results / "bundle"


class Layout:
    def __init__(self, root: Path) -> None:
        self.root = root = root.resolve()
        self.params = root / "params.yaml"
        self.data = root / "data"
        self.ledger = root / "cohort" / "splits.csv"
        self.overrides = root / "cohort" / "overrides.csv"
        self.stamps = root / "work" / "stamps"
        self.ingest = root / "work" / "ingest"
        self.merge = root / "work" / "merge"
        self.recipes = root / "work" / "recipes"
        self.summaries = root / "work" / "summaries"
        self.explanations = root / "work" / "explanations"
        self.frozen = root / "frozen"
        self.results = root / "results"
        self.report = self.results / "report.html"
        self.scored = self.results / "scored.txt"
        self.private = root / ".lesionflow"
        self.cache = self.private / "cache"
        self.logs = self.private / "logs"
        self.models = self.private / "models"
        self.sweeps = self.private / "sweeps"
        self.mlflow_database = root / "mlflow.db"
        self.mlflow_artifacts = root / "mlruns"

    @classmethod
    def of_study(cls, root: Path) -> "Layout":
        layout = cls(root)
        if not (layout.params.is_file() and (layout.root / "dvc.yaml").is_file()):
            raise UserError(
                f"{layout.root} is not a study: it lacks params.yaml or dvc.yaml. Make one with "
                "`lesionflow init DIR`, or point to one with -C DIR."
            )
        return layout

    def recipe(self, name: str, sources: tuple[str, ...] = ()) -> RecipePaths:
        work = self.recipes / name
        return RecipePaths(
            name=name,
            ingested=tuple(self.ingest / source for source in sources),
            merge=self.merge,
            mask=work / "mask",
            augment=work / "augment",
            transform=work / "transform",
            extract=work / "extract",
            select=work / "select",
            train=work / "train",
            results=self.results / name,
            summary=self.summaries / f"{name}.json",
            explanation=self.explanations / f"{name}.json",
            scored=self.scored,
            cache=self.cache,
        )
