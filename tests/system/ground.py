"""A small study that uses every stage, and what must hold of it after any fault."""

import os

import mlflow
import psutil

from lesionflow.reporting.mlflow_store import tracking_uri
from lesionflow.study.params_file import ParamsFile
from support import new_study, runs, save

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


_HOLD = """
import os, sys, time
counts = {"write": 0, "params": 0}
def hold(event, arguments):
    if event == "open" and sys.argv[0].endswith(f"stages/{os.environ['HOLD']}.py"):
        path, _, flags = arguments
        counts["write"] += bool(flags & os.O_CREAT) and "/work/" in str(path)
        counts["params"] += str(path).endswith("params.yaml")
        if 2 in counts.values() and not os.path.lexists(held := os.environ["HELD"]):
            os.symlink(str(os.getpid()), held)
            while os.path.lexists(held):
                time.sleep(0.05)
            counts.update(write=3, params=3)
sys.addaudithook(hold)
"""


def holding(stage, folder):
    """An environment in which a stage waits at its second file, or else at its end, and a link.

    The link appears then, and names the process. Deleting it lets the stage go on.
    """
    hook, held = save(folder / "hook/sitecustomize.py", _HOLD), folder / "held"
    held.unlink(missing_ok=True)
    own = {"PYTHONPATH": str(hook.parent), "HOLD": stage.partition("@")[0], "HELD": str(held)}
    return os.environ | own, held


def assert_recovers(study, clean):
    study.run()
    assert results(study) == clean
    assert study.status() == {}
    assert [own.info.status for own in runs(study)] == ["FINISHED"]
    versions = mlflow.MlflowClient(tracking_uri(study.layout)).search_model_versions()
    assert [own.run_id for own in versions] == [runs(study)[0].info.run_id]
