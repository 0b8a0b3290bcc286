"""ECE on a study's external source after calibrating on 50 of its cases, scored on the rest."""

import argparse

import numpy as np

from lesionflow import Study
from lesionflow.evaluation.calibration import OperatingPoint, fit_platt
from lesionflow.evaluation.metrics import ece

CASES, DRAWS = 50, 200

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("recipe")
    given = parser.parse_args()
    rows = Study(given.study).predictions(given.recipe).query("split == 'external'")
    truth, stated = rows["label"].eq("malignant").to_numpy(), rows["p_malignant"].to_numpy()
    logits, old = np.log(np.c_[1 - stated, stated]), OperatingPoint(slope=1, offsets=(0, 0))
    random, errors = np.random.default_rng(0), []
    for _ in range(DRAWS):
        local, rest = np.split(random.permutation(len(rows)), [CASES])
        point = fit_platt(logits[local], truth[local].astype(int), old)
        new, once = point.probabilities(logits[rest])[:, 1], np.ones((1, len(rest)))
        # A perfectly calibrated model: the same probabilities, with labels drawn from them.
        pairs = (
            (truth[rest], stated[rest]),
            (truth[rest], new),
            (random.random(len(new)) < new, new),
        )
        errors.append([ece(*pair, once)[0] for pair in pairs])
    print("Before {:.3f}, after {:.3f}, perfect {:.3f}".format(*np.mean(errors, axis=0)))
