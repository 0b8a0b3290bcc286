"""95% intervals from resampling whole groups."""

import numpy as np
from pydantic import BaseModel

from lesionflow.evaluation.metrics import METRICS, Outcomes, metrics

_CELLS_AT_ONCE = 2_000_000


class Estimate(BaseModel, frozen=True):
    """None stands for undefined, such as an AUC over one class."""

    value: float | None
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        if self.value is None:
            return "undefined"
        span = "" if self.low is None else f" ({self.low:.3f} to {self.high:.3f})"
        return f"{self.value:.3f}{span}"


def estimate(outcomes: Outcomes, resamples: int, seed: int) -> dict[str, Estimate]:
    """Each metric with its percentile interval, over the resamples in which it is defined."""
    cases = len(outcomes.labels)
    distinct, member = np.unique(outcomes.groups, return_inverse=True)
    groups, rng = len(distinct), np.random.default_rng(seed)
    step = max(_CELLS_AT_ONCE // cases, 1)
    weights = (
        rng.multinomial(groups, np.full(groups, 1 / groups), min(step, resamples - done))[:, member]
        for done in range(0, resamples if groups > 1 else 0, step)
    )
    chunks = [metrics(outcomes, chunk.astype(float)) for chunk in weights]
    point = metrics(outcomes, np.ones((1, cases)))
    estimates = {}
    for name in METRICS:
        drawn = np.concatenate([[], *(chunk[name] for chunk in chunks)])
        drawn = drawn[~np.isnan(drawn)]
        low, high = np.quantile(drawn, [0.025, 0.975]).round(6) if len(drawn) else (None, None)
        value = None if np.isnan(point[name][0]) else round(point[name][0], 6)
        estimates[name] = Estimate(value=value, low=low, high=high)
    return estimates
