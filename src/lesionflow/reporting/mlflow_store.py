"""Where the MLflow record is kept, and what is known to be in it. Imports no MLflow."""

import contextlib
import os
import shutil
import sqlite3
from pathlib import Path
from urllib.parse import quote

from lesionflow.digests import digest
from lesionflow.study.databases import created_whole, unfinished
from lesionflow.study.layout import Layout

# Read once, because MLflow writes to these variables itself.
CONFIGURED_URI = os.environ.get("MLFLOW_TRACKING_URI")
EXPERIMENT = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "lesionflow"
_ABSOLUTE_PATHS = {
    "experiments": ("artifact_location",),
    "runs": ("artifact_uri",),
    "logged_models": ("artifact_location",),
    "model_versions": ("source", "storage_location"),
}


def tracking_uri(layout: Layout) -> str:
    return CONFIGURED_URI or f"sqlite:///{quote(layout.mlflow_database.as_posix(), safe='/:')}"


def exists(layout: Layout) -> bool:
    database = layout.mlflow_database
    return bool(CONFIGURED_URI) or (database.exists() and not unfinished(database).exists())


def opening(layout: Layout) -> contextlib.AbstractContextManager[None]:
    """To be in force until the store has first answered."""
    mend(layout)
    return contextlib.nullcontext() if CONFIGURED_URI else created_whole(layout.mlflow_database)


def receipt(layout: Layout, key: str) -> Path:
    """A file whose presence says that a result has been logged, which saves asking MLflow."""
    return layout.private / "logged" / digest(CONFIGURED_URI, EXPERIMENT, key)


def mend(layout: Layout) -> None:
    """Forget what a deleted store held, and repoint a moved study's absolute artifact paths."""
    if CONFIGURED_URI:
        return
    if not exists(layout):
        shutil.rmtree(receipt(layout, "").parent, ignore_errors=True)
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
