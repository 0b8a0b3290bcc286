"""From predictions per image to predictions per lesion or patient."""

import pandas as pd

UNITS = ("lesion", "patient")
RULE = (
    "A lesion or patient takes the worst label among its images, and the decision and "
    "probabilities of the image that the model finds most suspicious."
)


def aggregate(rows: pd.DataFrame, unit: str, classes: tuple[str, ...]) -> pd.DataFrame:
    """One row per id in the column `unit`, by `RULE`. Images without an id are left out.

    Keeping one image's decision keeps the threshold that was cross-fitted for it.
    """
    severity = sorted(classes, key=lambda name: (name == classes[-1], name != "normal"))
    known = rows[rows[unit] != ""]
    worst = known["label"].map(severity.index).groupby(known[unit]).transform("max")
    ranked = known.assign(
        label=[severity[rank] for rank in worst], called=known["predicted"].map(severity.index)
    ).sort_values(["called", f"p_{classes[-1]}"], kind="stable")
    return ranked.drop_duplicates(unit, keep="last").drop(columns="called").sort_index()
