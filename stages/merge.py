"""Join the sources, find copies, form groups, assign splits, and map labels to the task."""

from .. import progress
from ..cohort.assembly import assemble
from ..cohort.ledger import Ledger
from ..cohort.traits import traits_of
from ..errors import UserError
from ..reporting.audit_files import cohort_table, write_audit
from ..study.cache import Cache
from ..study.frames import write_csv, write_frame
from ..study.ingested import Ingested
from ..study.layout import Layout
from ..study.packs import Packs
from ..study.params import Params
from ..study.storage import write_document, write_json
from ._runner import run_stage

# Labels are kept apart, so that correcting one reruns no stage that reads only pixels.
# So are traits, which only `validate` reads.
_CASES = ["case_id", "source", "group", "split", "fold", "image", "outline", "row_mm", "column_mm"]


def merge(layout: Layout, params: Params) -> None:
    if not params.sources:
        raise UserError("The study has no sources. Add one with `lesionflow add PATH`.")
    sources = {name: Ingested.read(layout.ingest / name) for name in params.sources}
    ledger, cache = Ledger.read(layout.ledger), Cache(layout.cache)
    packs = Packs(own.pixels for own in sources.values())
    cohort = assemble(sources, params.merge, ledger, layout.overrides, cache)
    usable = cohort.rows[cohort.rows["split"] != "excluded"]
    cases = usable[[*_CASES, "in_task"]].assign(normal=usable["finding"] == "normal")
    write_frame(layout.merge / "cases.parquet", cases)
    labels = usable.loc[usable["in_task"], ["case_id", "source", "file", "label"]]
    write_frame(layout.merge / "labels.parquet", labels)
    traits = traits_of(usable[usable["in_task"]], cohort.findings.classes[-1], packs, cache)
    write_frame(layout.merge / "traits.parquet", traits)
    write_json(layout.merge / "classes.json", cohort.findings.classes)
    write_document(layout.merge / "findings.json", cohort.findings)
    ledger.write(layout.merge / layout.ledger.name)
    write_csv(layout.results / "cohort.csv", cohort_table(cohort.rows))
    write_audit(layout.results / "audit", cohort, packs)
    for own in cohort.findings.sources:
        for reason, count in own.excluded.items():
            progress.note(f"{own.name}: {count:,} left out ({reason})")


if __name__ == "__main__":
    run_stage("merge", merge)
