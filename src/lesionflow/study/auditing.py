"""An audit on its own: ingest and merge in a temporary folder, with no training."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lesionflow.cohort.assembly import assemble
from lesionflow.cohort.findings import Findings
from lesionflow.cohort.ledger import Ledger
from lesionflow.cohort.settings import Merge
from lesionflow.datasets.source import Source
from lesionflow.errors import UserError
from lesionflow.reporting.audit_files import write_audit
from lesionflow.study.adding import default_name, describe_source
from lesionflow.study.cache import Cache
from lesionflow.study.ignoring import hide_from_git
from lesionflow.study.ingested import Ingested
from lesionflow.study.ingesting import ingest_source
from lesionflow.study.layout import Layout
from lesionflow.study.packs import Packs
from lesionflow.study.params_file import load_params

_WRITTEN = ("audit.html", "duplicates.csv", "excluded.csv", "marks.csv", "notices.csv")


class _Raw(NamedTuple):
    data: Path
    source: Source
    table: Path | None


def _audit(raw: Mapping[str, _Raw], settings: Merge, study: Layout | None, out: Path) -> Findings:
    for own in raw.values():
        if out.resolve().is_relative_to(own.data.resolve()):
            raise UserError(f"{out} lies inside the data, which is never written to. Use --out.")
    kept = Cache(study.cache) if study else None
    home = study.private if study else None
    # Windows will not delete the files that are still open.
    with tempfile.TemporaryDirectory(dir=home, ignore_cleanup_errors=True) as name:
        scratch, sources = Path(name), {}
        for source, own in raw.items():
            folder = scratch / "sources" / source
            if study and not own.data.exists() and (study.ingest / source).is_dir():
                folder = study.ingest / source  # as in a clone that has only pulled
            else:
                ingest_source(*own, folder, kept)
            sources[source] = Ingested.read(folder)
        cache = kept or Cache(scratch / "cache")
        ledger = Ledger.read(study.ledger) if study else Ledger()
        cohort = assemble(sources, settings, ledger, study.overrides if study else None, cache)
        write_audit(out, cohort, Packs(own.pixels for own in sources.values()))
    hide_from_git(out, (f"/{name}" for name in _WRITTEN))
    return cohort.findings


def audit_paths(
    paths: Sequence[Path], out: Path, table: Path | None = None, **options: Any
) -> Findings:
    if table and len(paths) > 1:
        raise UserError("--table describes one source. Audit several in a study, after `add`.")
    raw: dict[str, _Raw] = {}
    for path in paths:
        name = default_name(path)
        name += f"-{len(raw) + 1}" if name in raw else ""
        raw[name] = _Raw(path, *describe_source(path, table, options))
    return _audit(raw, Merge(pool_organs=True, pool_modalities=True), None, out)


def audit_study(layout: Layout, out: Path) -> Findings:
    params = load_params(layout.params)
    if not params.sources:
        raise UserError("The study has no sources. Give a folder to audit, or `add` one.")
    raw = {
        name: _Raw(layout.data / name, own, own.table_in(layout.root))
        for name, own in params.sources.items()
    }
    return _audit(raw, params.merge, layout, out)
