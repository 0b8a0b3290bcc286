"""A recipe's figures."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lesionflow.arrays import State
from lesionflow.evaluation.intervals import Estimate
from lesionflow.evaluation.summary import Summary
from lesionflow.reporting.drawing import figure_of, forest, framed, saved, style
from lesionflow.reporting.lines import AXES, Line, lines_of
from lesionflow.study.cache import Cache

_AS_PNG_TOO = ("roc", "confusion")
_VARIANTS = {
    "isotonic": {"linestyle": "none", "marker": "x", "markersize": 4, "alpha": 0.7},
    "act on all": {"linestyle": ":", "linewidth": 1},
    "BI-RADS": {"linestyle": "none", "marker": "D", "markersize": 4, "markeredgecolor": "black"},
}


def _curves_plot(summary: Summary, unit: str, kind: str, lines: list[tuple[int, Line]]) -> Figure:
    """Each line comes with its slice's position among those shown, which gives its colour."""
    axes = framed(3.5, 3.5, (0.65, 0.55 + 0.175 * len(lines), 0.35, 0.35))
    if kind == "decision":
        axes.axhline(0, color="0.75", linewidth=1)
    elif kind != "precision-recall":
        axes.plot([0, 1], [0, 1], color="0.75", linewidth=1)
    for position, line in lines:
        one, back = summary.shown(unit)[position], summary.classes[::-1].index(line.label)
        n = one.birads.n if one.birads and line.variant == "BI-RADS" else one.n
        words = one.title, line.label if len(summary.classes) > 2 else "", line.variant
        own = {"linestyle": ("-", "--", "-.", ":")[back % 4], "markersize": 3}
        (drawn,) = axes.plot(
            line.x,
            line.y,
            color=f"C{position}",
            drawstyle="steps-pre" if kind == "precision-recall" else "default",
            marker="o" if kind == "reliability" else "",
            label=f"{', '.join(filter(None, words))} (n = {n})",
        )
        drawn.set(**_VARIANTS.get(line.variant, own))
    top = max(line.y.max() for _, line in lines) + 0.03 if kind == "decision" else 1.03
    x, y = (name.capitalize() for name in AXES[kind])
    axes.set(xlabel=x, ylabel=y, xlim=(-0.03, 1.03), ylim=(-0.03, max(top, 0.03)))
    axes.set_title(f"{summary.recipe} ({summary.kind}), per {unit}")
    axes.legend(loc="upper left", bbox_to_anchor=(-0.17, -0.12), labelspacing=0.45)
    return figure_of(axes)


def _curve_plots(summary: Summary) -> Iterator[tuple[str, Figure]]:
    for unit in summary.by_unit():
        shown = enumerate(summary.shown(unit))
        every = [(n, line) for n, one in shown for line in lines_of(one, summary.classes)]
        for kind in AXES:
            # These two have two lines a class, so they keep to the class to detect.
            labels = summary.classes[-1 if kind in ("reliability", "decision") else 0 :]
            if lines := [(n, own) for n, own in every if own.kind == kind and own.label in labels]:
                name = kind if unit == "image" else f"{kind}-per-{unit}"
                yield name, _curves_plot(summary, unit, kind, lines)


def _subgroups_plot(summary: Summary) -> Figure:
    top = summary.headline()
    rows: list[tuple[str, Estimate | None, str]] = []
    for column in dict.fromkeys(own.column for own in top.subgroups):
        rows.append((column, None, ""))
        rows += [
            (f"{own.value} (n = {own.n})", own.metrics["auc"], "C0")
            for own in top.subgroups
            if own.column == column
        ]
    name = f"{summary.recipe} ({summary.kind})"
    return forest(rows, f"{name}, {summary.classes[-1]} against the rest, on {top.title}")


def _scatter_plot(summary: Summary) -> Figure:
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
    if panels[0].get_legend_handles_labels()[0]:
        panels[0].legend()
    return figure


def _epochs_plot(summary: Summary) -> Figure:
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
    if panels[0].get_legend_handles_labels()[0]:
        panels[0].legend()
    return figure


def _confusion_plot(summary: Summary) -> Figure:
    shown, ticks = summary.shown(), np.arange(len(summary.classes)) + 0.5
    figure = Figure(figsize=(3.1 * len(shown), 3.2))
    margins = {"left": 0.2 / len(shown), "right": 1 - 0.05 / len(shown), "bottom": 0.16}
    panels = figure.subplots(1, len(shown), squeeze=False, gridspec_kw=margins | {"wspace": 0.33})
    for axes, one in zip(panels[0], shown, strict=True):
        counts = np.array(one.confusion)
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            ink = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column + 0.5, row + 0.5, count, ha="center", va="center", color=ink)
        axes.set_xticks(ticks, summary.classes)
        axes.set_yticks(ticks, summary.classes, rotation=90, va="center")
        axes.set(xlabel="Predicted", ylabel="True", ylim=(len(ticks), 0))
        axes.set_title(f"{one.title}\n({summary.kind}, n = {one.n})", fontsize=9)
    return figure


def _figures(summary: Summary) -> Iterator[tuple[str, Figure]]:
    yield from _curve_plots(summary)
    wanted = [
        ("confusion", _confusion_plot, True),
        ("subgroups", _subgroups_plot, summary.headline().subgroups),
        ("projection", _scatter_plot, summary.insights.scatter),
        ("epochs", _epochs_plot, summary.insights.epochs),
    ]
    yield from ((name, plot(summary)) for name, plot, present in wanted if present)


def figure_files(summary: Summary, cache: Cache) -> dict[str, bytes]:
    """Each figure that the recipe has something to show in, by file name.

    They are cached, so that a report on many recipes draws none that `validate` has drawn.
    """

    def draw() -> State:
        files = {}
        with style():
            for name, figure in _figures(summary):
                files[f"{name}.svg"] = saved(figure)
                files |= {f"{name}.png": saved(figure, "png")} if name in _AS_PNG_TOO else {}
        return {name: np.frombuffer(content, np.uint8) for name, content in files.items()}

    found = cache.for_code(__name__).remember(summary.model_dump_json(), draw)
    return {name: found[name].tobytes() for name in sorted(found)}
