"""The record of which side each case was given, which keeps splits put as the data changes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lesionflow.digests import digest
from lesionflow.errors import UserError

_HEADER = ["# lesionflow split ledger, format 1", "scheme,key,side"]


class Group(NamedTuple):
    name: str
    stratum: tuple[str, str]
    keys: frozenset[str]
    """Hashes of its file names, pixels and patients: any one of them recognises it later."""


class Ledger:
    """Each scheme, such as a seed with a number of folds, keeps its own assignments."""

    def __init__(self) -> None:
        self._sides: dict[str, dict[str, str]] = defaultdict(dict)

    @classmethod
    def read(cls, path: Path) -> "Ledger":
        ledger = cls()
        if not path.exists():
            return ledger
        lines = path.read_text("utf-8", errors="replace").splitlines()
        rows = [line.split(",") for line in lines[2:]]
        if lines[:2] != _HEADER or any(len(row) != 3 for row in rows):
            raise UserError(
                f"{path} is damaged, or comes from a newer lesionflow. Restore it with "
                "`dvc checkout --force cohort/splits.csv`, or upgrade."
            )
        for scheme, key, side in rows:
            ledger._sides[scheme][key] = side
        return ledger

    def write(self, path: Path) -> None:
        rows = (f"{s},{key},{side}" for s, own in self._sides.items() for key, side in own.items())
        path.write_text("\n".join([*_HEADER, *sorted(rows), ""]), "utf-8", newline="\n")

    def recorded(self, scheme: str, group: Group) -> set[str]:
        own = self._sides[scheme]
        return {own[key] for key in group.keys if key in own}

    def assign(
        self,
        scheme: str,
        groups: Sequence[Group],
        shares: Mapping[str, float],
        dictated: Mapping[str, set[str]],
    ) -> dict[str, str]:
        """Give each group a side, and record it.

        A dictated side outranks a recorded one. A group with several takes the first in `shares`.
        New groups go, in an order fixed by hashing, to the side furthest below its share of their
        stratum.
        """
        sides: dict[str, str] = {}
        strata: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        overall: Counter[str] = Counter()

        def give(group: Group, side: str) -> None:
            sides[group.name] = side
            strata[group.stratum][side] += 1
            overall[side] += 1

        def shortfall(counts: Counter[str], side: str) -> float:
            return round(shares[side] * (counts.total() + 1) - counts[side], 9)

        for group in groups:
            known = dictated.get(group.name) or self.recorded(scheme, group)
            if side := next((side for side in shares if side in known), None):
                give(group, side)
        for group in sorted(groups, key=lambda group: digest(scheme, group.name)):
            if group.name not in sides:
                own = strata[group.stratum]
                give(group, max(shares, key=lambda s: (shortfall(own, s), shortfall(overall, s))))
        for group in groups:
            self._sides[scheme].update(dict.fromkeys(group.keys, sides[group.name]))
        return sides
