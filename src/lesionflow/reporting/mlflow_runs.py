"""Reading a past run's predictions back from MLflow."""

import logging
import re
import sqlite3
import tempfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from lesionflow.errors import UserError
from lesionflow.evaluation.comparison.entries import UNKNOWN_TRACK, Entry
from lesionflow.reporting import mlflow_store
from lesionflow.study.layout import Layout

_MOST_LISTED = 20


class PastRuns:
    """The finished runs of the study's experiment. MLflow's global settings are left alone."""

    def __init__(self, layout: Layout) -> None:
        for library in ("mlflow", "alembic"):
            logging.getLogger(library).setLevel(logging.ERROR)
        try:
            mlflow_store.mend(layout)
            self._client = MlflowClient(mlflow_store.tracking_uri(layout))
            self._experiment = self._client.get_experiment_by_name(mlflow_store.EXPERIMENT)
        except (MlflowException, sqlite3.Error) as error:
            store = "MLFLOW_TRACKING_URI" if mlflow_store.CONFIGURED_URI else layout.mlflow_database
            raise UserError(f"MLflow cannot be read ({error!s:.300}). Check {store}.") from error

    def _search(self, *conditions: str) -> list[Run]:
        if self._experiment is None:
            return []
        query = " AND ".join(["attributes.status = 'FINISHED'", *conditions])
        experiments = [self._experiment.experiment_id]
        return list(self._client.search_runs(experiments, query, max_results=_MOST_LISTED))

    def latest_names(self) -> list[str]:
        return [str(run.info.run_name) for run in self._search()]

    def entry(self, what: str, read: Callable[[Path], pd.DataFrame]) -> Entry | None:
        """By id or name; None if there is no such run."""
        # MLflow's filters have no escapes, so the name goes in the quotes that it lacks.
        quote = next((mark for mark in "'\"" if mark not in what), None)
        key = "run_id" if re.fullmatch("[0-9a-f]{32}", what) else "run_name"
        runs = self._search(f"attributes.{key} = {quote}{what}{quote}") if quote else []
        if not runs:
            return None
        if len(runs) > 1:
            ids = ", ".join(run.info.run_id for run in runs)
            raise UserError(f"Several MLflow runs are called '{what}'. Give the id of one: {ids}.")
        info, tags = runs[0].info, runs[0].data.tags
        with tempfile.TemporaryDirectory() as folder:
            try:
                path = self._client.download_artifacts(info.run_id, "predictions.csv", folder)
                rows = read(Path(path))
            except (MlflowException, OSError, UserError) as error:
                raise UserError(
                    f"The MLflow run '{what}' has no readable predictions.csv among its artifacts. "
                    "Restore them, or choose a run that `lesionflow run` logged."
                ) from error
        reduced = "" if tags.get("reduced", "no") == "no" else ", reduced"
        adapted = ", adapted" if tags.get("adapted") == "yes" else ""
        return Entry(str(info.run_name), tags.get("track", UNKNOWN_TRACK) + reduced + adapted, rows)
