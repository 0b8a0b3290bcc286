"""Compare the recipes, and write the HTML report."""

from ..cohort.findings import Findings
from ..evaluation.summary import Summary
from ..reporting.report import write_report
from ..study.cache import Cache
from ..study.frames import read_frame
from ..study.layout import Layout
from ..study.params import Params
from ..study.scored import read_scored
from ..study.storage import read_document
from ._runner import run_stage


def report(layout: Layout, params: Params) -> None:
    findings = read_document(layout.merge / "findings.json", Findings)
    cases, labels = (read_frame(layout.merge / f"{name}.parquet") for name in ("cases", "labels"))
    cases = cases.merge(labels[["case_id", "label"]], how="left", on="case_id")
    paths = [layout.recipe(name).summary for name in sorted(params.recipes)]
    summaries = [read_document(path, Summary) for path in paths if path.exists()]
    scored = len(read_scored(layout.scored))
    write_report(layout.report, params, findings, cases, summaries, scored, Cache(layout.cache))


if __name__ == "__main__":
    run_stage("report", report)
