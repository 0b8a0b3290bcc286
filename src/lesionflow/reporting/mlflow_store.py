"""Where the MLflow record is kept, and what is known to be in it. Imports no MLflow."""

import contextlib
import os
import sqlite3
from pathlib import Path
from urllib.parse import quote

from lesionflow.digests import digest
from lesionflow.study.layout import Layout

EXPERIMENT = "lesionflow"
_ABSOLUTE_PATHS = {
    "experiments": ("artifact_location",),
    "runs": ("artifact_uri",),
    "logged_models": ("artifact_location",),
    "model_versions": ("source", "storage_location"),
}


def configured_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri(layout: Layout) -> str:
    return configured_uri() or f"sqlite:///{quote(layout.mlflow_database.as_posix(), safe='/:')}"


def experiment_name() -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT


def receipt(layout: Layout, key: str) -> Path:
    """A file whose presence says that a result has been logged, which saves asking MLflow."""
    exists = not configured_uri() and layout.mlflow_database.exists()
    store = configured_uri() or (layout.mlflow_database.stat().st_ino if exists else None)
    return layout.private / "logged" / digest(store, experiment_name(), key)


def follow_move(layout: Layout) -> None:
    """MLflow stores absolute artifact paths, which would all dangle once the study has moved."""
    if configured_uri() or not layout.mlflow_database.exists():
        return
    here = layout.mlflow_artifacts.as_uri()
    with contextlib.closing(sqlite3.connect(layout.mlflow_database)) as database, database:
        query = (
            "SELECT value FROM experiment_tags WHERE key = 'lesionflow.artifacts' AND value != ?"
        )
        for (old,) in set(database.execute(query, [here])):
            for table, columns in (_ABSOLUTE_PATHS | {"experiment_tags": ("value",)}).items():
                for column in columns:
                    database.execute(
                        f"UPDATE {table} SET {column} = :here || substr({column}, length(:old) + 1)"
                        f" WHERE substr({column}, 1, length(:old)) = :old",
                        {"here": here, "old": old},
                    )
