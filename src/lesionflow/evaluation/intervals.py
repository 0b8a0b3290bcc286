"""95% BCa intervals from resampling whole groups."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from statistics import NormalDist

import numpy as np
from pydantic import BaseModel

from lesionflow.arrays import Floats, Ints
from lesionflow.evaluation.metrics import Outcomes, metrics

Statistic = Callable[[Floats], dict[str, Floats]]
"""From weights, with one row per resample and one column per case, to named values."""

_CELLS_AT_ONCE = 200_000
_MOST_LEFT_OUT = 1000
_ROUNDING = 1e-12  # values this close are tied, whatever order their sums were taken in
_NORMAL = NormalDist()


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


def _bca(value: float, drawn: Floats, left_out: Floats) -> Floats:
    """The percentiles of the resamples, moved for their bias and the jackknife's skew."""
    below = ((drawn < value - _ROUNDING).sum() + (drawn <= value + _ROUNDING).sum()) / 2
    bias = _NORMAL.inv_cdf(np.clip(below, 0.5, len(drawn) - 0.5) / len(drawn))
    acceleration = 0.0
    if len(left_out) and np.ptp(left_out) > _ROUNDING:
        influence = left_out.mean() - left_out
        acceleration = (influence**3).sum() / (6 * (influence**2).sum() ** 1.5)
    ends = (bias + _NORMAL.inv_cdf(level) for level in (0.025, 0.975))
    return np.quantile(drawn, [_NORMAL.cdf(bias + z / (1 - acceleration * z)) for z in ends])


def _chunks(total: int, cases: int) -> list[Ints]:
    step = max(_CELLS_AT_ONCE // cases, 1)
    return np.split(np.arange(total), range(step, total, step))


def resampled(member: Ints, resamples: int, rng: np.random.Generator) -> Iterator[Floats]:
    """How often each resample holds each case, some resamples at a time. Groups count from 0."""
    groups = member.max() + 1
    for some in _chunks(resamples, len(member)):
        picks = rng.integers(groups, size=(len(some), groups)) + groups * (some - some[0])[:, None]
        counts = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
        yield counts.astype(float)[:, member]


def intervals(statistic: Statistic, groups: Ints, resamples: int, seed: int) -> dict[str, Estimate]:
    """Each of a statistic's values with its interval, over the resamples that define it.

    The jackknife leaves out one group at a time. Beyond 1,000 groups it leaves out one of 1,000
    random blocks of them, which estimates the same skew at a cost that is linear in the cases.
    """
    distinct, member = np.unique(groups, return_inverse=True)
    count, rng = len(distinct), np.random.default_rng(seed)
    point = {name: own[0] for name, own in statistic(np.ones((1, len(groups)))).items()}
    values = {name: None if np.isnan(own) else round(own, 6) for name, own in point.items()}
    found = {name: Estimate(value=value) for name, value in values.items()}
    if count < 2 or not resamples:
        return found

    def over(weights: Iterable[Floats]) -> dict[str, Floats]:
        parts = [statistic(chunk) for chunk in weights]
        joined = {name: np.concatenate([part[name] for part in parts]) for name in point}
        return {name: own[~np.isnan(own)] for name, own in joined.items()}

    drawn = over(resampled(member, resamples, rng))
    blocks = min(count, _MOST_LEFT_OUT)
    block = rng.permutation(count)[member] % blocks
    left_out = over((block[:, None] != own).astype(float).T for own in _chunks(blocks, len(groups)))
    for name, value in values.items():
        # Noise only ever adds to ECE, so its resamples overshoot, and cannot cover a true 0.
        if value is not None and len(drawn[name]) and name.rpartition(".")[2] != "ece":
            low, high = _bca(point[name], drawn[name], left_out[name]).round(6)
            found[name] = Estimate(value=value, low=low, high=high)
    return found


def estimate(outcomes: Outcomes, resamples: int, seed: int) -> dict[str, Estimate]:
    """Each metric in `METRICS`, with its interval."""
    return intervals(partial(metrics, outcomes), outcomes.groups, resamples, seed)
