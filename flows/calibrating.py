"""The `calibrate` command's work, and its result as text."""

from collections import Counter
from pathlib import Path
from typing import Any

from ..study.api import Study
from ..study.calibrating import Calibration, calibrate
from ..study.locking import locked
from ..study.params_file import load_params
from .printing import show, show_json, show_table
from .tracking import register_calibration

_NAMES = {
    "brier": "Brier",
    "ece": "ECE",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
}


def _show(done: Calibration, version: str) -> None:
    cases = " and ".join(f"{count:,} {name}" for name, count in done.cases.items())
    show(f"Calibrated {done.recipe} ({done.track}) for {done.site}, on {cases} images.")
    for reason, count in Counter(own.partition(":")[0] for own in done.left_out.values()).items():
        show(f"  {count:,} left out: {reason}; --json lists them")
    rows = [(_NAMES[name], own.before, own.after, own.change) for name, own in done.gains.items()]
    show("")
    show_table([("", "Before", "After, out of fold", "Change"), *rows])
    show("Lower is better for Brier and ECE. With few cases, ECE overstates the true gap.")
    if (change := done.gains["brier"].change).high is None or change.high >= 0:
        show("These cases do not show that the new probabilities are better.")
    if None not in done.thresholds:
        show("The threshold was {:.3f}, and is now {:.3f}.".format(*done.thresholds))
    show("", f"It is version {version} of {done.recipe} in MLflow. The study's model is unchanged.")
    show(f"To use it: lesionflow predict IMAGE --model {done.bundle}")


def calibrate_and_show(
    root: Path, path: Path, recipe: str | None, *, as_json: bool, **options: Any
) -> None:
    study = Study(root)
    with locked(layout := study.layout):
        predictor = study.model(recipe, outlined=False)
        done = calibrate(layout, load_params(layout.params), predictor, path, **options)
        version = register_calibration(
            layout, done.bundle, done.model_dump(include={"cases", "gains"})
        )
    if as_json:
        return show_json(done.model_dump(mode="json") | {"version": version})
    _show(done, version)
