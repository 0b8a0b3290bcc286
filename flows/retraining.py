"""One round of retraining: score the champion on what is new, run, and apply the gate."""

import functools
from collections.abc import Sequence

from mlflow.entities.model_registry import ModelVersion
from pydantic import BaseModel

from ..cohort.findings import Findings
from ..evaluation.gate import Gate
from ..evaluation.promotion import Evidence
from ..inference.predictor import load_model
from ..reporting.registry import CHALLENGER, DECISION, Registry
from ..study.layout import Layout
from ..study.locking import locked
from ..study.params_file import ParamsFile
from ..study.stamps import stages_of
from ..study.storage import read_document
from ..study.succession import Arrivals, Champion, judge
from .running import Prepared, include_for_retraining, settle, update
from .tracking import reachable


class Decision(BaseModel, frozen=True):
    """It names no file or patient."""

    recipe: str
    outcome: str
    """`promoted`, `rejected` or `unchanged`."""
    summary: str
    champion: int | None
    """After the decision."""
    challenger: int | None = None
    gate: Gate | None = None
    evidence: Evidence | None = None
    arrivals: Arrivals | None = None


class Contest:
    def __init__(self, layout: Layout, registry: Registry, recipe: str) -> None:
        self._layout, self._registry, self._recipe = layout, registry, recipe
        self._version = registry.champion(recipe)
        self._number = self._version and int(self._version.version)

    @functools.cached_property
    def _champion(self) -> Champion | None:
        if not (version := self._version):
            return None
        model = load_model(self._registry.bundle(version))
        return Champion(self._layout, model, self._registry.cases(version))

    @functools.cached_property
    def arrivals(self) -> Arrivals | None:
        """Logged at once, so that it is kept even if the training fails."""
        found = self._champion.on_arrivals() if self._champion else None
        if found and self._version:
            cohort = read_document(self._layout.merge / "findings.json", Findings).cohort
            self._registry.record(self._version, f"new_patients/{cohort[:12]}", found.model_dump())
        return found

    def _summary(self, version: ModelVersion, evidence: Evidence) -> str:
        about = f"Version {version.version} of {self._recipe}"
        if evidence.objections:
            stays = f"Version {self._number} stays" if self._number else "There is no champion yet"
            return f"{about} is not promoted, as {'; and '.join(evidence.objections)}. {stays}."
        rival = f"version {self._number}" if self._number else "guessing"
        return (
            f"{about} is the champion. On {evidence.images:,} test images its AUC is "
            f"{evidence.auc:.3f}, which differs from {rival} by {evidence.difference}, and its "
            f"sensitivity is {evidence.sensitivity:.3f}."
        )

    def decide(self, run: str, gate: Gate) -> Decision:
        registry, recipe, version = self._registry, self._recipe, self._registry.of_run(run)
        if version is None or DECISION in version.tags or int(version.version) == self._number:
            why = "is no new model" if version else "is no registered model that can predict"
            summary = f"There {why} of {recipe}, so nothing changes."
            return Decision(
                recipe=recipe, outcome="unchanged", summary=summary, champion=self._number
            )
        registry.name(version, CHALLENGER)
        evidence = judge(self._layout, recipe, self._champion, gate)
        decision = Decision(
            recipe=recipe,
            outcome="rejected" if evidence.objections else "promoted",
            summary=self._summary(version, evidence),
            champion=self._number if evidence.objections else int(version.version),
            challenger=int(version.version),
            gate=gate,
            evidence=evidence,
            arrivals=self.arrivals,
        )
        registry.record(version, "promotion", decision.model_dump())
        if not evidence.objections:
            registry.promote(version)
        registry.tag(version, DECISION, decision.summary)
        return decision


def retrain(layout: Layout, recipes: Sequence[str]) -> list[Decision]:
    with locked(layout), reachable("The champion is unchanged"):
        file = ParamsFile(layout.params)
        chosen = include_for_retraining(file, recipes)
        params, registry = settle(layout, file), Registry(layout)
        gate = params.promotion or Gate()
        contests = [Contest(layout, registry, name) for name in chosen]
        if Prepared(layout, params, stages_of(params, [])[:-1]).run("lesionflow-run", chosen):
            for contest in contests:
                _ = contest.arrivals
        runs = update(layout, params, chosen).mlflow_runs
        return [own.decide(runs[name], gate) for name, own in zip(chosen, contests, strict=True)]
