"""Bringing MLflow up to date with the results on disk, whoever produced them."""

import importlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from .. import __version__, progress
from ..digests import digest
from ..errors import UserError
from ..evaluation.summary import Summary
from ..reporting import mlflow_store
from ..study.layout import Layout
from ..study.params import Params
from ..study.recipe import RECIPE_STAGES
from ..study.stamps import read_stamp


@contextmanager
def reachable(state: str, remedy: str = "Try again when it is back.") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # by name, since MLflow is slow to import and may not be needed
        if type(error).__module__.partition(".")[0] not in ("mlflow", "sqlalchemy", "sqlite3"):
            raise
        raise UserError(f"MLflow failed ({error!s:.300}). {state}. {remedy}") from error


def saved_anyway(command: str) -> AbstractContextManager[None]:
    return reachable("The results are saved", f"The next `lesionflow {command}` logs them.")


def import_mlflow() -> None:
    """Ahead of need, while the command has nothing else to do."""
    for module in ("lesionflow.reporting.mlflow_record", "mlflow.store.tracking.sqlalchemy_store"):
        importlib.import_module(module)


def register_calibration(layout: Layout, bundle: Path, figures: dict[str, Any]) -> str:
    """The calibrated model's version."""
    from ..reporting.mlflow_record import log_calibration

    with saved_anyway("calibrate"):
        return log_calibration(layout, bundle, figures)


def sync(layout: Layout, params: Params, summary: Summary) -> str:
    """The id of the run that holds an up-to-date recipe's result."""
    code = digest([read_stamp(layout, f"{kind}@{summary.recipe}") for kind in RECIPE_STAGES])
    key = digest(summary.recipe, summary.data, summary.params, code)
    with saved_anyway("run"):
        mlflow_store.mend(layout)
    if (receipt := mlflow_store.receipt(layout, key)).exists():
        return receipt.read_text()

    from ..reporting.mlflow_record import log_result
    from ..study.storage import replace_file

    context = {"code": {"version": __version__, "hash": code}, "merge": params.merge.shareable()}
    with saved_anyway("run"):
        run = log_result(layout, summary, key, context)
    replace_file(mlflow_store.receipt(layout, key), run.encode())
    progress.note(f"Logged {summary.recipe} to MLflow.")
    return run
