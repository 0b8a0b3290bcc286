"""Allowing for the number of pairs."""

from collections.abc import Sequence

from statsmodels.stats.multitest import multipletests

from lesionflow.evaluation.comparison.result import Difference


def holm(family: Sequence[Difference]) -> list[Difference]:
    """One test over every pair. An undefined one claims nothing, and so does not count."""
    raw = [own.p for own in family if own.p is not None]
    adjusted = iter(multipletests(raw, method="holm")[1].tolist() if len(raw) > 1 else raw)
    return [
        own if own.p is None else own.model_copy(update={"p_holm": next(adjusted)})
        for own in family
    ]
