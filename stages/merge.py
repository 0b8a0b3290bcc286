"""Join the sources, find copies, form groups, assign splits, and map labels to the task."""

from .. import progress
from ..cohort.assembly import assemble
from ..cohort.ledger import Ledger
from ..cohort.traits import traits_of
from ..errors import UserError
from ..reporting.audit_files import cohort_table, write_audit
from ..study.cache import Cache
from ..study.cases import write_cases
from ..study.frames import write_csv, write_frame
from ..study.ingested import Ingested
from ..study.layout import Layout
from ..study.packs import Packs
from ..study.params import Params
from ..study.storage import write_document
from ._runner import run_stage


def merge(layout: Layout, params: Params) -> None:
    if not params.sources:
        raise UserError("The study has no sources. Add one with `lesionflow add PATH`.")
    sources = {name: Ingested.read(layout.ingest / name) for name in params.sources}
    ledger, cache = Ledger.read(layout.ledger), Cache(layout.cache)
    packs = Packs(own.pixels for own in sources.values())
    cohort = assemble(sources, params.merge, ledger, layout.overrides, cache)
    write_cases(layout.merge, cohort)
    in_task = cohort.rows.query("split != 'excluded' and in_task")
    traits = traits_of(in_task, cohort.findings.classes[-1], packs, cache)
    write_frame(layout.merge / "traits.parquet", traits)
    write_document(layout.merge / "findings.json", cohort.findings)
    ledger.write(layout.merge / layout.ledger.name)
    write_csv(layout.results / "cohort.csv", cohort_table(cohort.rows))
    write_audit(layout.results / "audit", cohort, packs)
    for own in cohort.findings.sources:
        for reason, count in own.excluded.items():
            progress.note(f"{own.name}: {count:,} left out ({reason})")


if __name__ == "__main__":
    run_stage("merge", merge)
