"""The cohort's flow chart: from each source's images, past its exclusions, to its splits."""

import textwrap
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from lesionflow.cohort.findings import Findings
from lesionflow.errors import counted
from lesionflow.reporting.drawing import figure_of, framed
from lesionflow.reporting.tables import Row

_SPLITS = {"dev": "Development", "test": "Held-out test", "external": "External test"}
_LINE, _WIDTH, _LETTERS = 0.17, 9.6, 38


class Arm(NamedTuple):
    name: str
    groups: int
    classes: dict[str, int]


class Flow(NamedTuple):
    source: str
    images: int
    left_out: dict[str, int]
    arms: list[Arm]


def flows_of(findings: Findings, cases: pd.DataFrame) -> list[Flow]:
    """`cases` has each usable image's source, split, group, and label if it is in the task."""
    flows = []
    for own in findings.sources:
        rows = cases[cases["source"] == own.name]
        arms = []
        for split, name in _SPLITS.items():
            inside = rows[(rows["split"] == split) & rows["label"].notna()]
            classes = {label: int((inside["label"] == label).sum()) for label in findings.classes}
            arms += [Arm(name, inside["group"].nunique(), classes)] if len(inside) else []
        outside = int(rows["label"].isna().sum())
        left_out = own.excluded | ({"its label is not in the task": outside} if outside else {})
        flows.append(Flow(own.name, sum(own.splits.values()), left_out, arms))
    return flows


def flow_table(flows: Iterable[Flow]) -> list[Row]:
    rows = []
    for own in flows:
        rows.append((own.source, "Listed", "", own.images))
        rows += [(own.source, "Left out", *one) for one in own.left_out.items()]
        rows += [(own.source, arm.name, *one) for arm in own.arms for one in arm.classes.items()]
    return [dict(zip(("Source", "Step", "Detail", "Images"), row, strict=True)) for row in rows]


def _wrapped(*lines: str) -> list[str]:
    return [part for line in lines for part in textwrap.wrap(line, _LETTERS)]


def _arm_text(arm: Arm) -> list[str]:
    size = f"{counted(sum(arm.classes.values()), 'image')} in {counted(arm.groups, 'group')}"
    return _wrapped(arm.name, size, ", ".join(f"{n:,} {name}" for name, n in arm.classes.items()))


def flow_chart(flows: Iterable[Flow]) -> Figure:
    """Each source has a band of its own, read from left to right. Positions are in inches."""
    arrows: list[tuple[tuple[float, float], ...]] = []
    boxes, top = [], 0.1
    for own in flows:
        reasons = (f"{count:,}: {reason}" for reason, count in own.left_out.items())
        total = f"Left out: {sum(own.left_out.values()):,}" if own.left_out else "None left out"
        start, lost = _wrapped(own.source, counted(own.images, "image")), _wrapped(total, *reasons)
        boxes += [(0.1, top, start, "#f3f5f7"), (3.1, top + 0.5, lost, "#fdf1e7")]
        arrows.append(((4.5, top + 0.25), (4.5, top + 0.5)))
        bottom = top
        for text in map(_arm_text, own.arms):
            boxes.append((6.7, bottom, text, "#eef5fb"))
            arrows.append(((2.9, top + 0.25), (6.3, top + 0.25), (6.3, bottom + 0.25)))
            arrows[-1] += ((6.7, bottom + 0.25),)
            bottom += _LINE * len(text) + 0.3
        arrows += [] if own.arms else [((2.9, top + 0.25), (4.5, top + 0.25), (4.5, top + 0.5))]
        top = max(bottom, top + 0.8 + _LINE * max(len(lost), len(start) - 3)) + 0.15
    axes = framed(_WIDTH, top - 0.2, (0, 0, 0, 0))
    for x, y, text, colour in boxes:
        corners = [(x, y), (x + 2.8, y), (x + 2.8, end := y + _LINE * len(text) + 0.16), (x, end)]
        axes.fill(*zip(*corners, strict=True), facecolor=colour, edgecolor="0.6", linewidth=0.8)
        for n, line in enumerate(text):
            axes.text(x + 0.1, y + 0.21 + _LINE * n, line, weight=400 if n else 700, size=8.5)
    for path in arrows:
        axes.plot(*zip(*path, strict=True), color="0.35", linewidth=1)
        head = {"arrowstyle": "-|>", "color": "0.35", "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", path[-1], path[-2], arrowprops=head)
    axes.set(xlim=(0, _WIDTH), ylim=(top - 0.2, 0))
    axes.set_axis_off()
    return figure_of(axes)
