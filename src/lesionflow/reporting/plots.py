"""ROC curves and confusion matrices, as PNG."""

import io

import numpy as np
from matplotlib.figure import Figure

from lesionflow.evaluation.summary import Summary


def _png(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=110, metadata={"Software": None})
    return stream.getvalue()


def roc_plot(summary: Summary) -> bytes:
    figure = Figure(figsize=(5.2, 5), layout="constrained")
    axes = figure.add_subplot()
    axes.plot([0, 1], [0, 1], color="0.75", linestyle=":")
    for colour, one in enumerate(summary.shown()):
        for style, curve in enumerate(one.curves):
            which = "" if len(summary.classes) == 2 else f", {curve.label}"
            axes.plot(
                curve.false_rate,
                curve.true_rate,
                color=f"C{colour}",
                linestyle=("-", "--", "-.", ":")[style % 4],
                label=f"{one.title}{which} (n = {one.n})",
            )
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", aspect="equal")
    axes.set_title(f"{summary.recipe} ({summary.track})")
    axes.legend(loc="lower right", fontsize=8, frameon=False)
    return _png(figure)


def confusion_plot(summary: Summary) -> bytes:
    shown, ticks = summary.shown(), range(len(summary.classes))
    figure = Figure(figsize=(3.1 * len(shown), 3.2), layout="constrained")
    for axes, one in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        counts = np.array(one.confusion)
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            ink = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, count, ha="center", va="center", color=ink)
        axes.set_xticks(ticks, summary.classes)
        axes.set_yticks(ticks, summary.classes, rotation=90, va="center")
        axes.set(xlabel="Predicted", ylabel="True")
        axes.set_title(f"{one.title} (n = {one.n})", fontsize=9)
    return _png(figure)
