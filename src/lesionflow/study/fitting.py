"""Fitting once per fold and once on all of dev."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from lesionflow import hardware, progress
from lesionflow.arrays import Ints
from lesionflow.errors import UserError, counted

Result = TypeVar("Result")


def check_trainable(labels: Ints, folds: Ints, classes: Sequence[str], track: str) -> None:
    """Every fold's model, and its calibration, must see every class."""
    for position, name in enumerate(classes):
        own = folds[(labels == position) & (folds >= 0)]
        if len(np.unique(own)) < 2:
            needs = " with an outline" if track == "outlined" else ""
            raise UserError(
                f"Training needs '{name}' images{needs} from at least two dev groups in different "
                f"folds, but dev has {counted(len(own), 'such image')} in "
                f"{counted(len(np.unique(own)), 'fold')}. results/cohort.csv gives each image's "
                "label and split, and the reason for any exclusion."
            )


def each_fold(
    fit: Callable[[int], Result], folds: Sequence[int], label: str, *, threadsafe: bool = True
) -> dict[int, Result]:
    """Folds run side by side, each on one thread, so results do not depend on the core count."""
    import sklearn.linear_model  # noqa: F401  # loads the libraries to limit

    with hardware.libraries_on_one_thread():
        results = hardware.in_threads(fit, folds) if threadsafe else map(fit, folds)
        return dict(zip(folds, progress.track(results, len(folds), label), strict=True))
