"""Joining ingested sources into one audited, grouped and split cohort."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lesionflow.cohort import exclusions, screening
from lesionflow.cohort.duplicates import Pair
from lesionflow.cohort.findings import Findings, SourceFindings
from lesionflow.cohort.groups import name_groups, sharing
from lesionflow.cohort.ledger import Ledger
from lesionflow.cohort.overrides import read_overrides
from lesionflow.cohort.probes import MARKS, run_probes
from lesionflow.cohort.settings import Merge
from lesionflow.cohort.splits import assign_splits
from lesionflow.digests import digest
from lesionflow.hardware import libraries_on_one_thread
from lesionflow.study.cache import Cache
from lesionflow.study.ingested import Ingested
from lesionflow.study.packs import Packs

_IDENTITY = [
    "case_id",
    "image",
    "outline",
    "label",
    "group",
    "split",
    "fold",
    "row_mm",
    "column_mm",
]


@dataclass(frozen=True)
class Cohort:
    rows: pd.DataFrame
    """One row per image, sorted by source and file. `finding` is its label before the task."""
    pairs: list[Pair]
    notices: pd.DataFrame
    findings: Findings


def _joined(sources: Mapping[str, Ingested]) -> pd.DataFrame:
    parts = [
        own.manifest.assign(source=name, external=own.about.external, organ=own.about.organ)
        for name, own in sorted(sources.items())
    ]
    rows = pd.concat(parts, ignore_index=True)
    names = zip(rows["source"], rows["file"], rows["patient"], rows["lesion"], strict=True)
    ids = [
        (digest(source, file), digest(source, patient, lesion) if patient and lesion else "")
        for source, file, patient, lesion in names
    ]
    rows["case_id"] = [f"c{case[:14]}" for case, _ in ids]
    rows["lesion"] = [f"l{(lesion or case)[:14]}" for case, lesion in ids]
    return rows


def _tally(values: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(filter(None, values)).items()))


def _source_findings(name: str, source: Ingested, rows: pd.DataFrame) -> SourceFindings:
    about = source.about
    return SourceFindings(
        name=name,
        title=about.title,
        external=about.external,
        citation=about.citation,
        caveats=about.caveats,
        labels=_tally(rows.loc[rows["reason"] == "", "finding"]),
        splits=_tally(rows["split"]),
        # What follows a colon can name a file.
        excluded=_tally(reason.partition(":")[0] for reason in rows["reason"]),
        marks={mark: int(rows[mark].sum()) for mark in MARKS},
        notices=_tally(notice.kind for notice in about.notices),
    )


@libraries_on_one_thread()
def assemble(
    sources: Mapping[str, Ingested],
    settings: Merge,
    ledger: Ledger,
    overrides_path: Path | None,
    cache: Cache,
) -> Cohort:
    rows, packs = _joined(sources), Packs(source.pixels for source in sources.values())
    overrides = read_overrides(overrides_path, rows)
    for position, label in overrides.labels.items():
        rows.loc[position, "finding"] = label
    for position, reason in overrides.reasons.items():
        rows.loc[position, "reason"] = reason
    screening.flag_marks(rows, packs, cache)
    exclusions.exclude_by_rules(rows, settings.exclude)
    exclusions.exclude_unlabelled(rows, settings)
    exclusions.refuse_pooling(rows, settings)

    found = screening.find_copies(rows, packs, cache)
    pairs = [pair for pair in found if not overrides.separates(pair.first, pair.second)]
    copies = [(pair.first, pair.second) for pair in pairs] + sharing(rows, "original")
    rows["group"] = name_groups(rows, copies)
    exclusions.exclude_leaked(rows)
    rows["conflict"] = exclusions.conflicting(rows, copies)
    if not settings.keep_conflicts:
        exclusions.exclude_conflicts(rows)
    repairs = assign_splits(rows, settings.splits, ledger)

    rows["in_task"] = rows["finding"].isin(settings.task)
    rows["label"] = [settings.task.get(finding, finding) for finding in rows["finding"]]
    rows["lesion"] = rows["lesion"].mask(rows["finding"] == "normal", "")
    source_of, classes = rows["source"].to_numpy(), settings.classes()
    findings = Findings(
        classes=classes,
        cohort=digest(rows.loc[rows["reason"] == "", _IDENTITY].to_csv(index=False), classes),
        sources=[
            _source_findings(name, source, rows[rows["source"] == name])
            for name, source in sorted(sources.items())
        ],
        pairs=len(pairs),
        pairs_across_sources=sum(source_of[a] != source_of[b] for a, b, _ in pairs),
        conflicts=int(rows["conflict"].sum()),
        repairs=repairs,
        folds_by_source=settings.splits.by_source,
        sealed=settings.sealed,
        probes=run_probes(
            rows[rows["split"] == "dev"] if settings.sealed else rows,
            classes[-1],
            lambda own: screening.outline_shapes(own, packs, cache),
        ),
    )
    notices = [(name, *one) for name, own in sorted(sources.items()) for one in own.about.notices]
    columns = ["source", "kind", "subject", "detail"]
    return Cohort(rows, pairs, pd.DataFrame(notices, columns=columns), findings)
