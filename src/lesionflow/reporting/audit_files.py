"""The audit's tables and page. They name files, so they stay on this machine."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from lesionflow.cohort.assembly import Cohort
from lesionflow.cohort.columns import KEPT
from lesionflow.cohort.findings import SUSPICIOUS
from lesionflow.cohort.groups import components
from lesionflow.cohort.probes import MARKS
from lesionflow.hardware import in_threads
from lesionflow.reporting.pages import write_page
from lesionflow.reporting.thumbnails import Tile, thumbnail
from lesionflow.study.frames import write_csv
from lesionflow.study.packs import Packs

_MOST_SETS, _MOST_COPIES, _MOST_MARKED, _MOST_LISTED = 200, 8, 16, 500
_COLUMNS = ["source", "file", "case_id", "label", "lesion", "group", "split", "fold", "reason"]
_MORE = ["finding", "in_task", "outlined", "patient", "modality", "row_mm", "column_mm", *MARKS]


def cohort_table(rows: pd.DataFrame) -> pd.DataFrame:
    """The content of cohort.csv. A kept column keeps its prefix only where its name is taken."""
    kept = [column for column in rows.columns if column.startswith(KEPT)]
    table = rows.assign(outlined=rows["outline"] != "")[[*_COLUMNS, *_MORE, *kept]]
    plain = {column: column.removeprefix(KEPT) for column in kept}
    return table.rename(columns={old: new for old, new in plain.items() if new not in table})


def _pairs_table(cohort: Cohort) -> pd.DataFrame:
    names = cohort.rows[["source", "file"]].to_numpy()
    return pd.DataFrame(
        [(*names[first], *names[second], score) for first, second, score in cohort.pairs],
        columns=["source_a", "file_a", "source_b", "file_b", "score"],
    )


def write_audit(out: Path, cohort: Cohort, packs: Packs) -> None:
    rows = cohort.rows
    left_out = rows.loc[rows["reason"] != "", ["source", "file", "reason"]]
    write_csv(out / "duplicates.csv", _pairs_table(cohort))
    write_csv(out / "marks.csv", rows.loc[rows["image"] != "", ["source", "file", *MARKS]])
    write_csv(out / "excluded.csv", left_out)
    write_csv(out / "notices.csv", cohort.notices)

    image, source, file, finding, conflict = (
        rows[column].to_numpy() for column in ("image", "source", "file", "finding", "conflict")
    )

    def tiles(chosen: Iterable[int]) -> list[Tile]:
        return [
            Tile(thumbnail(packs[image[n]]), f"{source[n]}: {file[n]}", finding[n]) for n in chosen
        ]

    sets = defaultdict(list)
    for row, picture in enumerate(components(len(rows), [pair[:2] for pair in cohort.pairs])):
        sets[picture].append(row)
    copies = [own for own in sets.values() if len(own) > 1]
    copies.sort(key=lambda own: (not conflict[own].any(), len(set(source[own])) == 1))
    shown = list(
        in_threads(
            lambda own: (conflict[own].any(), tiles(own[:_MOST_COPIES])), copies[:_MOST_SETS]
        )
    )
    write_page(
        out / "audit.html",
        "audit.html",
        title="Data audit",
        findings=cohort.findings,
        suspicious=SUSPICIOUS,
        sets=len(copies),
        conflicts=[own for differ, own in shown if differ],
        copies=[own for differ, own in shown if not differ],
        marked={mark: tiles(rows.index[rows[mark]][:_MOST_MARKED]) for mark in MARKS},
        left_out=left_out[:_MOST_LISTED].to_numpy().tolist(),
        notices=cohort.notices[:_MOST_LISTED].to_numpy().tolist(),
        most_listed=_MOST_LISTED,
    )
