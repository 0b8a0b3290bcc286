"""Finding what the user asks to compare: recipes, past runs and outside tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lesionflow.cohort.findings import Findings
from lesionflow.errors import UserError, suggest
from lesionflow.evaluation.comparison.entries import UNKNOWN_TRACK, Entry
from lesionflow.evaluation.comparison.result import Comparison
from lesionflow.evaluation.summary import Summary
from lesionflow.reporting import mlflow_store
from lesionflow.study.frames import read_results
from lesionflow.study.layout import Layout
from lesionflow.study.outside_predictions import read_outside
from lesionflow.study.params_file import load_params
from lesionflow.study.storage import read_document

_TABLES = (".csv", ".tsv", ".txt", ".xls", ".xlsx")


class _Sources:
    def __init__(self, layout: Layout, sheet: str | None) -> None:
        self._layout, self._sheet = layout, sheet
        self.recipes = list(load_params(layout.params).recipes)
        if not (layout.merge / "findings.json").exists():
            raise UserError("The study has no results yet. Run `lesionflow run` first.")
        self.findings = read_document(layout.merge / "findings.json", Findings)
        rows = read_results(layout.results / "cohort.csv")
        scorable = (rows["split"] != "excluded") & (rows["in_task"] == "True")
        scorable &= (rows["split"] == "dev") | (not self.findings.sealed)
        self.cohort = rows.assign(scorable=scorable)

    def summary(self, recipe: str) -> Summary | None:
        path = self._layout.recipe(recipe).summary
        return read_document(path, Summary) if path.exists() else None

    def is_current(self, recipe: str) -> bool:
        summary = self.summary(recipe)
        return summary is not None and self.findings.covers(summary.data)

    def _recipe(self, name: str) -> Entry:
        if (summary := self.summary(name)) is None:
            raise UserError(f"'{name}' has no results yet. Run `lesionflow run {name}` first.")
        path = self._layout.recipe(name).results / "predictions.csv"
        return Entry(name, summary.kind, read_results(path))

    def _run(self, what: str) -> Entry:
        choices = list(self.recipes)
        if mlflow_store.exists(self._layout):
            from lesionflow.reporting.mlflow_runs import PastRuns

            runs = PastRuns(self._layout)
            if entry := runs.entry(what, read_results):
                return entry
            choices += runs.latest_names()
        raise UserError(f"'{what}' is no recipe, file or MLflow run. {suggest(what, choices)}")

    def entry(self, what: str) -> Entry:
        if what in self.recipes:
            return self._recipe(what)
        if (path := Path(what)).is_file():
            rows = read_outside(path, self.cohort, self.findings.classes, self._sheet)
            return Entry(path.name, UNKNOWN_TRACK, rows)
        if path.suffix.lower() in _TABLES:
            raise UserError(f"There is no file {path}. Paths start from your shell's folder.")
        return self._run(what)


def _named_apart(entries: Sequence[Entry], asked: Sequence[str]) -> list[Entry]:
    """Namesakes go by their folder or their run's id. No name can break a line or an SVG."""
    counts = Counter(own.name for own in entries)
    names = [
        own.name if counts[own.name] == 1 else "/".join(Path(what).parts[-2:])
        for own, what in zip(entries, asked, strict=True)
    ]
    names = ["".join(c if c.isprintable() else "?" for c in name) for name in names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"Two entries are called '{repeated[0]}'. Remove or rename one.")
    return [replace(own, name=name) for own, name in zip(entries, names, strict=True)]


def compare_in_study(layout: Layout, what: Sequence[str], sheet: str | None = None) -> Comparison:
    """With nothing named, the recipes that were last run on the current cohort."""
    sources = _Sources(layout, sheet)
    considered = [name for name in sources.recipes if name in what or not what]
    behind = [name for name in considered if not sources.is_current(name)]
    asked = what or [name for name in considered if name not in behind]
    entries = _named_apart([sources.entry(own) for own in asked], asked)
    fate = "so its earlier results are used" if what else "and is left out"
    notes = [f"{name} has not been run on the current cohort, {fate}." for name in behind]
    notes += ["The study is sealed, so only dev is compared."] * sources.findings.sealed
    if len(entries) < 2:
        found = f"only {entries[0].name}" if entries else "none"
        advice = "Run another recipe, or name two recipes, MLflow runs or tables of predictions."
        raise UserError(
            " ".join([f"A comparison needs two entries, but has {found}.", *notes, advice])
        )

    # SciPy is slow to import, and a mistake need not wait for it.
    from lesionflow.evaluation.comparison.comparing import compare

    result = compare(entries, sources.cohort[sources.cohort["scorable"]], sources.findings.classes)
    return result.model_copy(update={"notes": [*notes, *result.notes]})
