"""A small study that uses every stage, and what must hold of it after any fault."""

import mlflow
import psutil

from lesionflow.reporting.mlflow_store import tracking_uri
from lesionflow.study.params_file import ParamsFile
from support import new_study, runs

RECIPE = "shape-linear"
SETS = ["mask=classical", "augment=[flip]", "transform={near: crop}", "select=[standardise]"]


def unrun(root, home, recipe=RECIPE, sets=SETS):
    study = new_study(root, home=home)
    file = ParamsFile(study.layout.params)
    file.include_recipe(recipe)
    for assignment in sets:
        file.set(assignment, [recipe])
    file.save()
    return study


def results(study, recipe=RECIPE):
    names = "cohort.csv", f"{recipe}/predictions.csv", f"{recipe}/metrics.json"
    return [(study.layout.results / name).read_text() for name in names]


def marked(mark):
    """The living processes with this variable in their environment."""
    return [
        own
        for own in psutil.process_iter(["environ", "cmdline"])
        if mark in (own.info["environ"] or ())
    ]


def assert_recovers(study, clean):
    study.run()
    assert results(study) == clean
    assert study.status() == {}
    assert [own.info.status for own in runs(study)] == ["FINISHED"]
    versions = mlflow.MlflowClient(tracking_uri(study.layout)).search_model_versions()
    assert [own.run_id for own in versions] == [runs(study)[0].info.run_id]
