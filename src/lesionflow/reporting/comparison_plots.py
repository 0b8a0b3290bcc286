"""A comparison's figures, as SVG."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lesionflow.evaluation.comparison.result import Comparison, Ranking, SliceComparison, p_text
from lesionflow.reporting.drawing import saved, style

_INCHES_A_ROW = 0.28


def _labelled(one: SliceComparison, name: str) -> str:
    return f"{name} ({one.scores[name].track})"


@style()
def forest_plot(comparison: Comparison) -> bytes:
    """Each pair's difference in AUC, by the test that decides it."""
    rows = sum(len(one.pairs) + 1 for one in comparison.slices)
    figure = Figure(figsize=(4, _INCHES_A_ROW * rows))
    axes, row = figure.add_axes((0, 0, 1, 1)), 0
    beside: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center"}
    for one in comparison.slices:
        axes.text(-0.02, row, f"{one.title} (n = {one.n})", ha="right", weight="bold", **beside)
        for pair in one.pairs:
            row += 1
            test = pair.deciding()
            lead = test.estimate
            names = f"{_labelled(one, pair.first)} minus {_labelled(one, pair.second)}"
            axes.text(-0.02, row, names, ha="right", **beside)
            axes.text(1.02, row, f"{lead}, p {p_text(test.p_holm)} by {test.method}", **beside)
            if lead.low is not None and lead.high is not None:
                axes.hlines(row, lead.low, lead.high, "C0")
            if lead.value is not None:
                axes.plot(lead.value, row, "oC0", mfc="C0" if pair.differs() else "white")
        row += 1
    axes.axvline(0, color="0.6", linestyle=":")
    axes.set(ylim=(rows - 0.4, -0.6), yticks=[])
    axes.set_xlabel("Difference in AUC, with its 95% interval\nFilled: p below 0.05 after Holm")
    axes.spines[["left", "top", "right"]].set_visible(False)
    return saved(figure, tight=True)


def ranks_plot(one: SliceComparison) -> bytes | None:
    where = f"{one.title} (n = {one.n})"
    return critical_difference_plot(one.ranking, where, partial(_labelled, one))


@style()
def critical_difference_plot(
    ranking: Ranking | None, where: str, label: Callable[[str], str] = str
) -> bytes | None:
    """Mean ranks. None where there is no ranking."""
    if ranking is None or (critical := ranking.critical_difference) is None:
        return None
    from scikit_posthocs import critical_difference_diagram

    ranks = pd.Series({label(name): own for name, own in ranking.mean_ranks.items()})
    # The diagram wants p-values, but asks only which side of the level each is on.
    joined = np.abs(np.subtract.outer(ranks.to_numpy(), ranks.to_numpy())) <= critical
    figure = Figure(figsize=(4.5, 0.8 + _INCHES_A_ROW * len(ranks)))
    axes = figure.add_axes((0, 0, 1, 1))
    critical_difference_diagram(
        ranks,
        pd.DataFrame(joined.astype(float), ranks.index, ranks.index),
        ax=axes,
        label_fmt_left="{label}  {rank:.2f} ",
        label_fmt_right=" {rank:.2f}  {label}",
        text_h_margin=0.1,
        elbow_props={"color": "0.25", "linewidth": 1},
        crossbar_props={"color": "C0", "linewidth": 3, "marker": "o", "markersize": 4},
    )
    axes.set_xticks(range(1, len(ranks) + 1))
    caption = (
        f"Mean rank by AUC in {where}; 1 is the best.\n{ranking}\n"
        f"A bar joins entries within Nemenyi's critical difference, {critical:.2f}."
    )
    axes.text(0.5, -0.1, caption, transform=axes.transAxes, ha="center", va="top")
    return saved(figure, tight=True)
