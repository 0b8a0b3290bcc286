"""A BCa interval of AUC from 10,000 resamples, beside SciPy's over scikit-learn's metric.

    python benchmarks/bootstrap.py [--cases 252] [--resamples 10000]

Both draw the same resamples, so up to 1,000 cases they give the same interval.
"""

import argparse
import time

import numpy as np
from scipy.stats import bootstrap
from sklearn.metrics import roc_auc_score

from lesionflow.evaluation.intervals import intervals
from lesionflow.evaluation.metrics import auc
from measuring import machine


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the bootstrap against SciPy's.")
    parser.add_argument("--cases", type=int, default=252, help="252 is BrEaST's size")
    parser.add_argument("--resamples", type=int, default=10_000)
    options = parser.parse_args()
    rng = np.random.default_rng(1)
    positive = rng.random(options.cases) < 0.39
    scores = 1.5 * positive + rng.normal(size=options.cases)

    def ours() -> tuple[float, float]:
        groups = np.arange(options.cases)
        found = intervals(lambda w: {"auc": auc(positive, scores, w)}, groups, options.resamples, 0)
        return found["auc"].low, found["auc"].high

    def scipys() -> tuple[float, float]:
        settings = {"n_resamples": options.resamples, "rng": np.random.default_rng(0)}
        found = bootstrap((positive, scores), roc_auc_score, paired=True, **settings)
        return found.confidence_interval

    print(f"{machine()}; {options.cases:,} cases, {options.resamples:,} resamples")
    seconds = []
    for name, interval in (("lesionflow", ours), ("SciPy and scikit-learn", scipys)):
        start, busy = time.perf_counter(), time.process_time()
        low, high = interval()
        seconds.append(time.perf_counter() - start)
        spent = f"{seconds[-1]:7.3f} s ({time.process_time() - busy:.3f} s of CPU)"
        print(f"{name:<24}{spent}   {low:.6f} to {high:.6f}")
    print(f"{seconds[1] / seconds[0]:.0f} times as fast")


if __name__ == "__main__":
    main()
