"""Logging a result or a calibration to MLflow, once. No file name or patient id is sent."""

import importlib.util
import logging
import os
import platform
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.entities import Metric, Param
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from lesionflow import __version__
from lesionflow.digests import digest
from lesionflow.evaluation.summary import ALL, Summary
from lesionflow.explanations.result import Cost, Explanation
from lesionflow.inference.bundle import read_card
from lesionflow.reporting import mlflow_store
from lesionflow.reporting.provenance import INPUTS, inputs_of
from lesionflow.study.layout import Layout

_KEY, _WRITER = "lesionflow.result", "lesionflow.writer"


def flat(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    steps = isinstance(tree, list) and any(isinstance(one, dict) for one in tree)
    if steps or (isinstance(tree, dict) and tree):
        for key, value in enumerate(tree) if steps else tree.items():
            yield from flat(value, f"{prefix}{key}.")
    else:
        yield prefix[:-1], tree


def _metrics(summary: Summary) -> list[Metric]:
    values = [(key.replace(f".{ALL}.", "."), value, 0) for key, value in flat(summary.metrics())]
    for fold, own in summary.folds.items():
        values += [(f"fold.{name}", value, fold) for name, value in own.items()]
    for name, curve in summary.insights.epochs.items():
        values += [(f"epoch.{name}", value, epoch) for epoch, value in enumerate(curve, 1)]
    values += [(f"importance.{k}", v, 0) for k, v in summary.insights.importance.items()]
    return as_metrics(values)


def as_metrics(values: Iterable[tuple[str, Any, int]]) -> list[Metric]:
    """From names, values and steps. What is not a number is left out."""
    now = int(pd.Timestamp.now("UTC").timestamp() * 1000)
    return [Metric(k, v, now, step) for k, v, step in values if type(v) in (int, float)]


def _experiment(client: mlflow.MlflowClient, layout: Layout) -> str:
    name = mlflow_store.EXPERIMENT
    if found := client.get_experiment_by_name(name):
        if found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)
    folder = None if mlflow_store.CONFIGURED_URI else layout.mlflow_artifacts.as_uri()
    tags = {"mlflow.experimentKind": "custom_model_development"}
    return client.create_experiment(
        name, folder, tags | ({"lesionflow.artifacts": folder} if folder else {})
    )


def connect(layout: Layout) -> tuple[mlflow.MlflowClient, str]:
    """A client of the study's store, and its experiment's id."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    logging.getLogger("alembic").setLevel(logging.ERROR)
    with mlflow_store.opening(layout):
        mlflow.set_tracking_uri(mlflow_store.tracking_uri(layout))
        if not mlflow_store.CONFIGURED_URI:  # or a child process would take it for the user's
            os.environ.pop("MLFLOW_TRACKING_URI", None)
        client = mlflow.MlflowClient()
        return client, _experiment(client, layout)


def _log_model(bundle: Path) -> None:
    code, card = importlib.util.find_spec("lesionflow.inference.pyfunc"), read_card(bundle)
    assert code
    outputs = [ColSpec("double", f"p_{name}") for name in card.classes]
    mask = ColSpec("binary", "mask", required=card.recipe.mask.outlined)
    model = mlflow.pyfunc.log_model(
        name=card.name,
        python_model=code.origin,
        artifacts={"bundle": bundle.as_uri()},
        signature=ModelSignature(
            Schema([ColSpec("binary", "image"), mask]),
            Schema([ColSpec("string", "predicted"), *outputs]),
        ),
        pip_requirements=[f"lesionflow=={__version__}"],
    )
    client, run = mlflow.MlflowClient(), mlflow.active_run()
    assert run
    if not client.search_registered_models(f"name = '{card.name}'"):
        client.create_registered_model(card.name)
    tags = {"calibrated_for": card.calibrated_for} if card.calibrated_for else None
    client.create_model_version(
        card.name, model.model_uri, run.info.run_id, tags, model_id=model.model_id
    )


def _discard(client: mlflow.MlflowClient, experiment: str, run: str) -> None:
    for version in client.search_model_versions(f"run_id = '{run}'"):
        client.delete_model_version(version.name, version.version)
    for model in client.search_logged_models([experiment], f"source_run_id = '{run}'"):
        client.delete_logged_model(model.model_id)
    client.delete_run(run)


def _log_once(
    layout: Layout,
    key: str,
    name: str,
    bundle: Path,
    tags: dict[str, str],
    fill: Callable[[mlflow.MlflowClient, str], object],
) -> str:
    """Return the run that has this key, making it and registering its model if there is none.

    A run counts only once it is finished, so one that a crash cut short is replaced.
    """
    client, experiment = connect(layout)
    # Other people may be logging to the same server, so only this checkout's runs are cleared away.
    writer = digest(platform.node(), str(layout.root)) if mlflow_store.CONFIGURED_URI else "local"
    query = f"tags.`{_WRITER}` = '{writer}' AND attributes.status != 'FINISHED'"
    for old in client.search_runs([experiment], query):
        _discard(client, experiment, old.info.run_id)
    query = f"tags.`{_KEY}` = '{key}' AND attributes.status = 'FINISHED'"
    if done := client.search_runs([experiment], query):
        return str(done[0].info.run_id)

    card = read_card(bundle)
    tags = tags | {_KEY: key, _WRITER: writer, "recipe": card.name, "track": card.recipe.track}
    tags["adapted"] = "yes" if card.recipe.train.adapt else "no"
    run = str(client.create_run(experiment, tags=tags, run_name=name).info.run_id)
    fill(client, run)
    if card.not_portable:
        client.set_terminated(run)
        return run
    mlflow.set_experiment(experiment_id=experiment)
    # MLflow advises an input example, which would have to be a scan, and resets warning filters.
    with mlflow.start_run(run), warnings.catch_warnings(record=True):
        _log_model(bundle)
    return run


def log_result(layout: Layout, summary: Summary, key: str, context: dict[str, Any]) -> str:
    """Returns the id of the run that holds it."""
    paths = layout.recipe(summary.recipe)

    def fill(client: mlflow.MlflowClient, run: str) -> None:
        params = [Param(k, str(v)) for k, v in flat(summary.params | {"merge": context["merge"]})]
        client.log_batch(run, _metrics(summary), params)
        for name in ("roc.png", "confusion.png", "metrics.json"):
            client.log_artifact(run, str(paths.results / name))
        rows = pd.read_csv(paths.results / "predictions.csv", dtype=str, keep_default_na=False)
        client.log_text(run, rows.drop(columns="file").to_csv(index=False), "predictions.csv")
        for folder in (paths.results / name for name in ("figures", "tables")):
            if folder.is_dir():
                client.log_artifacts(run, str(folder), folder.name)
        for name, text in inputs_of(layout).items():
            client.log_text(run, text, f"{INPUTS}/{name}")
        if (shared := layout.report.with_suffix(".files")).is_dir():
            client.log_artifacts(run, str(shared), "study")

    tags = dict(flat({"data": summary.data, "code": context["code"]}))
    tags["reduced"] = "; ".join(summary.reduced) or "no"
    return _log_once(layout, key, f"{summary.recipe}-{key[:6]}", paths.bundle, tags, fill)


def log_calibration(layout: Layout, bundle: Path, figures: dict[str, Any]) -> str:
    """Returns the model's version."""

    def fill(client: mlflow.MlflowClient, run: str) -> None:
        for name, value in flat(figures):
            if value is not None:
                client.log_metric(run, name, value)

    card = read_card(bundle)
    tags = {"calibrated_for": card.calibrated_for, "data.training": card.training_data}
    run = _log_once(layout, digest(bundle.name), f"{card.name}-{bundle.name}", bundle, tags, fill)
    versions = mlflow.MlflowClient().search_model_versions(f"run_id = '{run}'")
    return str(versions[0].version) if versions else "deleted"


def log_explanation(layout: Layout, run: str, explained: Explanation, cost: Cost) -> None:
    """Into the recipe's own run. The gallery stays behind."""
    values = {f"cost.{name}": value for name, value in cost}
    for one in explained.robustness:
        values[f"speckle.{one.title}.{one.noise}-{one.sigma:g}.auc"] = one.metrics["auc"].value
    for own in explained.pointing:
        values |= {f"pointing.{own.title}.{k}": getattr(own, k).value for k in ("hits", "chance")}
    client = connect(layout)[0]
    client.log_batch(run, as_metrics((k.replace(": ", "."), v, 0) for k, v in values.items()))
    for file in (layout.recipe(explained.recipe).results / "explanations").iterdir():
        if file.suffix in (".csv", ".svg"):
            client.log_artifact(run, str(file), "explanations")
