"""Results as text for the terminal."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..errors import counted

if TYPE_CHECKING:
    from ..cohort.findings import Findings
    from ..evaluation.summary import Summary
    from ..study.adding import Survey

_EXAMPLES = 5
_REMEDIES = {
    "no label": "use class folders, or add it again with --table FILE.",
    "unknown label": "add it again with their meanings, as in --label 1=malignant.",
}


def printable(text: str) -> str:
    """A file name must not be able to send commands to the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def show(*lines: str) -> None:
    print(printable("\n".join(lines)), flush=True)


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def show_table(rows: Iterable[Sequence[object]]) -> None:
    """Plain columns, which no terminal's width cuts short."""
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    show(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def show_survey(survey: "Survey") -> None:
    labels = ", ".join(f"{count:,} {label}" for label, count in sorted(survey.labels.items()))
    patients = f", {counted(survey.patients, 'patient')}" if survey.patients else ""
    show(
        f"{survey.name}: {survey.title}, {'external' if survey.external else 'for training'}",
        f"  {counted(survey.images, 'image')}: {labels or 'none with a usable label'}",
        *([f"  {survey.outlined:,} of those with an outline{patients}"] if labels else []),
        *(f"  {caveat}" for caveat in survey.caveats),
    )
    kinds = defaultdict(list)
    for kind, subject, detail in survey.notices:
        kinds[kind].append(f"    {subject}: {detail}" if detail else f"    {subject}")
    for kind, lines in kinds.items():
        more = len(lines) - _EXAMPLES
        rest = [f"    and {more:,} more; --json lists them all"] if more > 0 else []
        heading = f"  {kind} ({len(lines):,}): {_REMEDIES.get(kind, '')}".rstrip()
        show(heading, *lines[:_EXAMPLES], *rest)
    if survey.contact_sheet:
        show(f"Nothing was added. Contact sheet: {survey.contact_sheet}")


def show_findings(findings: "Findings") -> None:
    for own in findings.sources:
        marks = ", ".join(f"{count:,} with {mark}" for mark, count in own.marks.items())
        left_out = [f"  {count:,} left out: {reason}" for reason, count in own.excluded.items()]
        show(f"{own.name}: {counted(sum(own.splits.values()), 'image')}, {marks}", *left_out)
    show("", *findings.warnings() or ["Found no copies and no shortcuts."])


def show_comparison(summaries: Sequence["Summary"]) -> None:
    rows: list[Sequence[object]] = [
        ("Recipe", "Track", "Scored on", "n", "AUC (95% interval)", "Sensitivity", "Specificity")
    ]
    for own in summaries:
        for one in reversed(own.shown()):
            title = f"{one.title} *" if one is own.headline() else one.title
            rates = (str(one.metrics[name]).split()[0] for name in ("sensitivity", "specificity"))
            rows.append((own.recipe, own.kind, title, one.n, one.metrics["auc"], *rates))
    show_table(rows)
    show("* The headline: the worst external source, else test, else cross-validation.")
    if any(own.sealed for own in summaries):
        show("The study is sealed. `lesionflow run --final` shows test and external figures.")
