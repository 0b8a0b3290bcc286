"""Saving figures, so that the same figure gives the same bytes and a name is never markup."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lesionflow.evaluation.intervals import Estimate


@contextmanager
def style() -> Iterator[None]:
    """To be in force while a figure is made and saved."""
    with (
        warnings.catch_warnings(),
        matplotlib.rc_context(
            {
                "axes.spines.right": False,
                "axes.spines.top": False,
                "axes.titlesize": 10,
                "axes.titley": 1.0,  # or a search for the place takes half the time
                "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
                "font.size": 9,
                "legend.fontsize": 8,
                "legend.frameon": False,
                "svg.fonttype": "none",
                "svg.hashsalt": "lesionflow",
                "text.parse_math": False,
            }
        ),
    ):
        warnings.filterwarnings("ignore", "Glyph")  # the viewer's fonts draw the text
        yield


def saved(figure: Figure, kind: Literal["svg", "png"] = "svg", *, tight: bool = False) -> bytes:
    stream = io.BytesIO()
    metadata = {"Date": None, "Creator": None} if kind == "svg" else {"Software": None}
    figure.savefig(
        stream, format=kind, dpi=110, metadata=metadata, bbox_inches="tight" if tight else None
    )
    return stream.getvalue()


def framed(width: float, height: float, margins: tuple[float, float, float, float]) -> Axes:
    """One pair of axes, with margins left, below, right and above. All are in inches."""
    left, below, right, above = margins
    wide, tall = left + width + right, below + height + above
    return Figure((wide, tall)).add_axes((left / wide, below / tall, width / wide, height / tall))


def figure_of(axes: Axes) -> Figure:
    figure = axes.get_figure(root=True)
    assert figure
    return figure


def forest(rows: list[tuple[str, Estimate | None, str]], title: str) -> Figure:
    """AUCs with their intervals, each with a name and a colour. A row without one is a heading."""
    left = 0.4 + 0.075 * max(len(name) for name, _, _ in rows)
    axes = framed(3.6, 0.2 * len(rows) + 0.1, (left, 0.5, 1.9, 0.4))
    edge = axes.get_yaxis_transform()
    drawn = [
        (y, own.value, own.low, own.high, colour)
        for y, (_, own, colour) in enumerate(rows)
        if own and own.value is not None
    ]
    for y, (name, own, _) in enumerate(rows):
        x = (0.25 if own else 0.1) - left
        axes.text(x / 3.6, y, name, transform=edge, va="center", weight=400 if own else 700)
        if own:
            axes.text(1.03, y, str(own), transform=edge, va="center")
    if drawn:
        ys, values, _, _, colours = zip(*drawn, strict=True)
        axes.scatter(values, ys, 16, list(colours), marker="s", clip_on=False)
    if spans := [(y, low, high, colour) for y, _, low, high, colour in drawn if low is not None]:
        ys, lows, highs, colours = zip(*spans, strict=True)
        axes.hlines(ys, lows, highs, list(colours))
    lowest = min([0.5, *(value if low is None else low for _, value, low, _, _ in drawn)])
    axes.axvline(0.5, color="0.75", linestyle=":")
    axes.set(xlim=(lowest - 0.03, 1), ylim=(len(rows) - 0.3, -0.7), yticks=[])
    axes.set_xlabel("AUC, with its 95% interval")
    axes.spines["left"].set_visible(False)
    figure = figure_of(axes)
    figure.suptitle(title, y=1 - 0.1 / figure.get_figheight(), fontsize=10)
    return figure
