"""A recipe's plots, as PNG."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lesionflow.arrays import Floats
from lesionflow.evaluation.summary import Curve, Slice, Summary


def _png(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=110, metadata={"Software": None})
    return stream.getvalue()


def _curves_plot(summary: Summary, line: Callable[[Slice, Curve], Any], x: str, y: str) -> Figure:
    figure = Figure(figsize=(5.2, 5), layout="constrained")
    axes = figure.add_subplot()
    for colour, one in enumerate(summary.shown()):
        for style, curve in enumerate(one.curves):
            which = "" if len(summary.classes) == 2 else f", {curve.label}"
            axes.plot(
                *line(one, curve),
                color=f"C{colour}",
                linestyle=("-", "--", "-.", ":")[style % 4],
                label=f"{one.title}{which} (n = {one.n})",
            )
    axes.set(xlabel=x, ylabel=y, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), aspect="equal")
    axes.set_title(f"{summary.recipe} ({summary.kind})")
    axes.legend(loc="best", fontsize=8, frameon=False)
    return figure


def roc_plot(summary: Summary) -> bytes:
    figure = _curves_plot(
        summary, lambda _, own: (own.false_rate, own.true_rate), "1 - specificity", "Sensitivity"
    )
    figure.axes[0].plot([0, 1], [0, 1], color="0.75", linestyle=":")
    return _png(figure)


def _precision_recall_plot(summary: Summary) -> bytes:
    def line(one: Slice, curve: Curve) -> tuple[Floats, Floats]:
        positives = sum(one.confusion[summary.classes.index(curve.label)])
        recall = np.array(curve.true_rate[1:])
        false = np.array(curve.false_rate[1:]) * (one.n - positives)
        return recall, recall * positives / (recall * positives + false).clip(1e-9)

    return _png(_curves_plot(summary, line, "Recall (sensitivity)", "Precision (PPV)"))


def _scatter_plot(summary: Summary) -> bytes:
    scatter = summary.insights.scatter
    splits = [s for s in ("dev", "test", "external") if any(own.split == s for own in scatter)]
    figure = Figure(figsize=(3.1 * len(splits), 3.2), layout="constrained")
    panels = figure.subplots(1, len(splits), sharex=True, sharey=True, squeeze=False)[0]
    low, high = np.quantile(np.vstack([np.c_[own.x, own.y] for own in scatter]), [0.01, 0.99], 0)
    margin = (high - low) / 4
    figure.supxlabel("First component. Far outliers are drawn at the edge", fontsize=9)
    for axes, split in zip(panels, splits, strict=True):
        for own in (own for own in scatter if own.split == split):
            colour = f"C{summary.classes.index(own.label)}"
            x, y = np.clip(np.c_[own.x, own.y], low - margin, high + margin).T
            axes.scatter(x, y, 8, colour, alpha=0.6, linewidths=0, label=own.label)
        axes.set_title("dev, which fitted the projection" if split == "dev" else split, fontsize=9)
    panels[0].set_ylabel("Second component", fontsize=9)
    panels[0].legend(fontsize=8, frameon=False)
    return _png(figure)


def _epochs_plot(summary: Summary) -> bytes:
    epochs = summary.insights.epochs
    networks = list(dict.fromkeys(name.partition(".")[0] for name in epochs))
    figure = Figure(figsize=(3.1 * len(networks), 3.2), layout="constrained")
    panels = figure.subplots(1, len(networks), squeeze=False)[0]
    for name, values in epochs.items():
        network, curve, fold = name.split(".")
        axes, final = panels[networks.index(network)], fold == "final"
        axes.plot(
            range(1, len(values) + 1),
            values,
            color="C0" if curve == "loss" else "C1",
            alpha=1 if final else 0.25,
            label=("fitted rows" if curve == "loss" else "held-out groups") if final else None,
        )
        axes.set_title(f"{network}: final model, and folds", fontsize=9)
        axes.set(xlabel="Epoch", ylabel="Loss")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0].legend(fontsize=8, frameon=False)
    return _png(figure)


def further_plots(summary: Summary) -> dict[str, bytes]:
    """Those beyond ROC and confusion that the recipe has something to show in."""
    wanted = [
        ("precision-recall", _precision_recall_plot, True),
        ("projection", _scatter_plot, summary.insights.scatter),
        ("epochs", _epochs_plot, summary.insights.epochs),
    ]
    return {name: plot(summary) for name, plot, present in wanted if present}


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
