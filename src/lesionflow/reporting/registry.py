"""A recipe's versions in MLflow's registry, and which of them is the champion."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.entities.model_registry import ModelVersion
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from lesionflow.errors import UserError, suggest
from lesionflow.reporting.mlflow_record import as_metrics, connect, flat
from lesionflow.reporting.provenance import CASES, INPUTS
from lesionflow.study.layout import Layout

CHAMPION, CHALLENGER = "champion", "challenger"
DECISION, REPLACED = "decision", "replaced"
"""Tags of a version: what the gate said of it, and the champion before it."""


class Registry:
    def __init__(self, layout: Layout) -> None:
        self._client, self._experiment = connect(layout)
        self._downloads = layout.models

    def versions(self, recipe: str) -> dict[str, ModelVersion]:
        found = self._client.search_model_versions(f"name = '{recipe}'")
        return {str(own.version): own for own in found}

    def version(self, recipe: str, number: str) -> ModelVersion:
        if number not in (known := self.versions(recipe)):
            raise UserError(f"'{recipe}' has no version {number}. {suggest('', known)}")
        return known[number]

    def of_run(self, run: str) -> ModelVersion | None:
        return next(iter(self._client.search_model_versions(f"run_id = '{run}'")), None)

    def champion(self, recipe: str) -> ModelVersion | None:
        models = self._client.search_registered_models(f"name = '{recipe}'")
        number = self._client.get_registered_model(recipe).aliases.get(CHAMPION) if models else None
        return self._client.get_model_version(recipe, str(number)) if number else None

    def name(self, version: ModelVersion, alias: str) -> None:
        self._client.set_registered_model_alias(version.name, alias, str(version.version))

    def tag(self, version: ModelVersion, key: str, value: str) -> None:
        self._client.set_model_version_tag(version.name, str(version.version), key, value)

    def promote(self, version: ModelVersion) -> None:
        """The way back is recorded first, so that no crash loses it."""
        old = self.champion(version.name)
        if old and str(old.version) != str(version.version):
            self.tag(version, REPLACED, str(old.version))
        self.name(version, CHAMPION)

    def record(self, version: ModelVersion, name: str, document: dict[str, Any]) -> None:
        """In the version's run: as a file, and its numbers as metrics."""
        run, prefix = str(version.run_id), f"{name.partition('/')[0]}."
        self._client.log_dict(run, document, f"{name}.json")
        self._client.log_batch(run, as_metrics((k, v, 0) for k, v in flat(document, prefix)))

    def _fetched(self, name: str, download: Callable[[str], Path]) -> Path:
        if not (folder := self._downloads / name).exists():
            self._downloads.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._downloads) as scratch:
                draft = download(scratch)
                if not folder.exists():  # or another process has fetched it meanwhile
                    shutil.move(draft, folder)
        return folder

    def bundle(self, version: ModelVersion) -> Path:
        """Only the bundle is fetched, and never the code that MLflow stores beside it."""
        model = str(version.source).removeprefix("models:/")

        def download(scratch: str) -> Path:
            store: Any = get_artifact_repository(
                self._client.get_logged_model(model).artifact_location
            )
            return next(Path(store.download_artifacts("artifacts", scratch)).iterdir())

        return self._fetched(f"{version.name}-{version.version}-{version.run_id}", download)

    def _inputs(self, version: ModelVersion) -> Path | None:
        run = str(version.run_id)
        if not self._client.list_artifacts(run, INPUTS):
            return None
        return self._fetched(
            f"{INPUTS}-{run}",
            lambda scratch: Path(self._client.download_artifacts(run, INPUTS, scratch)),
        )

    def cases(self, version: ModelVersion) -> pd.DataFrame:
        if (inputs := self._inputs(version)) is None:
            raise UserError(
                f"Version {version.version} of '{version.name}' does not record its training "
                "cases, so it cannot be compared fairly. Choose another with `rollback --to`."
            )
        return pd.read_csv(inputs / CASES, dtype=str, keep_default_na=False, na_values=[""])

    def every_inputs(self) -> Iterator[Path]:
        """Of every version in the study's experiment, including those of recipes since removed."""
        runs = self._client.search_runs([self._experiment], "tags.recipe LIKE '%'", 3, 50_000)
        for name in {run.data.tags["recipe"] for run in runs}:
            yield from filter(None, map(self._inputs, self.versions(name).values()))
