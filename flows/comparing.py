"""The `compare` command's work, and its result as text."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import counted
from ..evaluation.comparison.result import Comparison, SliceComparison, p_text
from ..reporting.comparison_files import FOLDER
from ..study.api import Study
from .printing import show, show_json, show_table

_HEADINGS = {"delong": "DeLong", "bootstrap": "Bootstrap", "t": "t-test", "wilcoxon": "Wilcoxon"}


def _show_slice(one: SliceComparison) -> None:
    """Each entry against the leader. The other pairs are in the files."""
    keys = [key for key in _HEADINGS if key in one.pairs[0].tests]
    headings = ("Entry", "Track", "Lost", "AUC (95% interval)", "Behind the first by")
    rows: list[Sequence[object]] = [(*headings, *(_HEADINGS[key] for key in keys))]
    reasons: dict[tuple[str, str], None] = {}
    for name, own in one.scores.items():
        against: list[object] = [""] * (len(keys) + 1)
        if name != one.leader:
            pair = one.pair(one.leader, name)
            lead = pair.lead_of(one.leader, pair.tests["delong"])
            against = [lead, *(p_text(pair.tests[key].p_holm) for key in keys)]
            reasons |= {(_HEADINGS[key], pair.tests[key].note): None for key in keys}
        rows.append((name, own.track, own.lost, own.auc, *against))
    show("", f"{one.title}: {counted(one.n, 'shared image')} in {counted(one.groups, 'group')}")
    show_table(rows)
    for line in [*(f"{test} is undefined: {why}." for test, why in reasons if why), one.ranking]:
        if line:
            show(str(line))


def _footnotes(comparison: Comparison) -> Iterator[str]:
    yield "The tests' columns are p-values, adjusted by Holm's method over all pairs of a table."
    if any(one.split == "dev" for one in comparison.slices):
        yield "In cross-validation, only the t-test allows for the luck of the training set."
    if any(own.lost for one in comparison.slices for own in one.scores.values()):
        yield "Lost: images that the entry scored, and another did not."
    if any(one.split != "dev" for one in comparison.slices):
        yield "Choose between models on cross-validation, or the held-out figures will flatter."


def compare_and_show(
    root: Path, what: Sequence[str], out: Path | None, sheet: str | None, *, as_json: bool
) -> None:
    study = Study(root)
    out = out or study.layout.results / FOLDER
    comparison = study.compare(*what, out=out, sheet=sheet)
    if as_json:
        return show_json(comparison.model_dump(mode="json") | {"out": str(out)})
    show(*comparison.finding)
    for one in reversed(comparison.slices):
        _show_slice(one)
    show("", *comparison.notes, *_footnotes(comparison), f"Tables and figures: {out}")
