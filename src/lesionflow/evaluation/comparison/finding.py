"""A comparison in plain words."""

from collections.abc import Sequence

from lesionflow.errors import counted
from lesionflow.evaluation.comparison.result import SliceComparison, p_text


def headline(slices: Sequence[SliceComparison]) -> SliceComparison:
    """The external source with the lowest mean AUC; else test; else cross-validation."""
    for split in ("external", "test", "dev"):
        scored = [
            one
            for one in slices
            if one.split == split and one.scores[one.leader].auc.value is not None
        ]
        if scored:
            return min(scored, key=lambda one: sum(s.auc.value or 0 for s in one.scores.values()))
    return slices[0]


def _against(one: SliceComparison, ahead: str, behind: str) -> str:
    pair = one.pair(ahead, behind)
    test = pair.deciding()
    lead = pair.lead_of(ahead, test)
    if test.p_holm is None:
        return f"{ahead} leads {behind} by {lead}, which cannot be tested: {test.note}."
    evidence = f"{lead}, p {p_text(test.p_holm)} by {test.method}"
    if pair.differs():
        return f"{ahead} has a higher AUC than {behind}, by {evidence}."
    return f"{ahead} cannot be told from {behind}: the difference is {evidence}."


def finding(slices: Sequence[SliceComparison]) -> list[str]:
    top = headline(slices)
    leader, *others = top.scores
    where, best = f"On {top.title} ({counted(top.n, 'shared image')})", top.scores[leader].auc.value
    if best is None:
        return [f"{where}, AUC is undefined, since a class has no image."]
    level = [name for name, own in top.scores.items() if own.auc.value == best]
    verb = "has" if len(level) == 1 else "share"
    lines = [f"{where}, {' and '.join(level)} {verb} the highest AUC, {best:.3f}."]
    lines += [_against(top, leader, other) for other in others if other not in level]
    if not all(top.pair(leader, other).differs() for other in others):
        lines.append("Finding no difference does not show that there is none.")
    for one in slices:
        order = list(one.scores)
        for rival in order[: order.index(leader)]:
            if one.pair(rival, leader).differs():
                lines.append(f"But on {one.title}, {_against(one, rival, leader)}")
    return lines
