"""The user's table of corrections: exclude, relabel, or not a duplicate."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from lesionflow.datasets.labels import plain, standard_label
from lesionflow.datasets.naming import Finder
from lesionflow.datasets.tables import Row, read_table
from lesionflow.errors import UserError, suggest

_COLUMNS = ("source", "file", "action", "label", "reason", "other_source", "other_file")
_ACTIONS = ("exclude", "relabel", "not a duplicate")


@dataclass
class Overrides:
    """By position in the cohort."""

    reasons: dict[int, str] = field(default_factory=dict)
    labels: dict[int, str] = field(default_factory=dict)
    distinct: set[frozenset[int]] = field(default_factory=set)
    """Pairs that are not copies. A set of one is an image that is a copy of nothing."""

    def separates(self, first: int, second: int) -> bool:
        return any(frozenset(own) in self.distinct for own in ([first], [second], [first, second]))


def read_overrides(path: Path | None, rows: pd.DataFrame) -> Overrides:
    overrides = Overrides()
    if path is None or not path.exists():
        return overrides
    table = read_table(path.read_bytes(), path.name, _COLUMNS)
    for column in ("file", "action"):
        table.require(column)
    names = {f"{row.source}/{row.file}": position for position, row in enumerate(rows.itertuples())}
    finder = Finder(names)

    def locate(row: Row, source: str, file: str) -> int:
        # cohort.csv has an apostrophe before a name that a spreadsheet would take for a formula.
        tries = (own for name in (file, file.lstrip("'")) for own in (f"{source}/{name}", name))
        found = next(filter(None, map(finder.find, tries)), [])
        found = [name for name in found if not source or name.startswith(f"{source}/")]
        if len(found) != 1:
            raise UserError(
                f"{path.name}, row {row.number}: '{file}' fits {len(found)} images. Give its "
                "source and file as results/cohort.csv has them, or remove the row."
            )
        return names[found[0]]

    for row in table.rows:
        image, label = locate(row, row.get("source"), row.get("file")), row.get("label")
        match plain(row.get("action")).replace("not duplicate", "not a duplicate"):
            case "exclude":
                overrides.reasons[image] = f"excluded by override: {row.get('reason')}".strip(": ")
            case "relabel":
                new = standard_label(label)
                if not new or overrides.labels.setdefault(image, new) != new:
                    raise UserError(f"{path.name}, row {row.number}: give the image one label.")
            case "not a duplicate":
                other = row.get("other_file")
                others = [locate(row, row.get("other_source"), other)] if other else []
                overrides.distinct.add(frozenset([image, *others]))
            case action:
                hint = suggest(action, _ACTIONS)
                raise UserError(f"{path.name}, row {row.number}: unknown action '{action}'. {hint}")
    return overrides
