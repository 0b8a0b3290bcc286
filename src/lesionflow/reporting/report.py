"""The study's report. It names no file or patient, and shows no scan."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from lesionflow.cohort.findings import SUSPICIOUS, Findings
from lesionflow.evaluation.intervals import Estimate
from lesionflow.evaluation.summary import Summary
from lesionflow.evaluation.units import RULE
from lesionflow.explanations.result import MAPS, Explanation
from lesionflow.reporting.checklists import checklist
from lesionflow.reporting.cohort_flow import flow_chart, flow_table, flows_of
from lesionflow.reporting.comparison_plots import ranks_plot
from lesionflow.reporting.drawing import forest, saved, style
from lesionflow.reporting.explanation_files import explanation_tables, robustness_plot
from lesionflow.reporting.finding import GIVEN, finding, leaders
from lesionflow.reporting.methods_text import decision_rule, recipe_methods, study_methods
from lesionflow.reporting.pages import data_uri, write_page
from lesionflow.reporting.plots import figure_files
from lesionflow.reporting.tables import Row, as_frame, comparison_table, paired_table, recipe_tables
from lesionflow.study.cache import Cache
from lesionflow.study.frames import write_csv
from lesionflow.study.params import Params
from lesionflow.study.results import Results
from lesionflow.study.storage import replace_file


def _comparison_plot(summaries: Sequence[Summary]) -> Figure:
    rows: list[tuple[str, Estimate | None, str]] = []
    for own in summaries:
        rows.append((f"{own.recipe} ({own.kind})", None, ""))
        for colour, one in reversed(list(enumerate(own.shown()))):
            rows.append((f"{one.title} (n = {one.n})", one.metrics["auc"], f"C{colour}"))
    return forest(rows, "Each recipe, per image")


def _shortcuts(findings: Findings) -> list[Row]:
    return [
        {"Source": p.source, "Predicted from": p.clue, "Label": p.target, "n": p.n, "AUC": p.auc}
        for p in findings.probes
    ]


def _embedded(files: dict[str, bytes]) -> dict[str, str]:
    """As images rather than inline, so that nothing in a figure can act on the page."""
    figures = (name for name in files if name.endswith(".svg"))
    return {name.removesuffix(".svg"): data_uri(files[name], "svg+xml") for name in figures}


def _explained(explained: Explanation | None) -> dict[str, object] | None:
    if explained is None:
        return None
    return {
        "tables": explanation_tables(explained),
        "figure": data_uri(robustness_plot(explained), "svg+xml"),
        "map": MAPS.get(explained.map or ""),
    }


def write_report(path: Path, params: Params, results: Results, cache: Cache) -> None:
    """The page, and beside it a folder of the study's own figures and tables."""
    findings, current, compared = results.findings, results.summaries, results.comparison
    flows = flows_of(findings, results.cases)
    with style():
        figures = {"cohort.svg": saved(flow_chart(flows))}
        figures |= {"comparison.svg": saved(_comparison_plot(current))} if current else {}
    if compared and (diagram := ranks_plot(compared.slices[0])):
        figures["critical-difference.svg"] = diagram
    tables = {
        "cohort": flow_table(flows),
        "shortcuts": _shortcuts(findings),
        "comparison": comparison_table(current),
        "paired-tests": paired_table(compared) if compared else [],
        "checklist": checklist(results, flows) if current else [],
    }
    folder = path.with_suffix(".files")  # no recipe's folder can have this name
    shutil.rmtree(folder, ignore_errors=True)
    for name, content in figures.items():
        replace_file(folder / name, content)
    for name in filter(tables.get, tables):
        write_csv(folder / f"{name}.csv", as_frame(tables[name]))
    details = {
        own.recipe: {
            "finding": finding(own),
            "figures": _embedded(figure_files(own, cache)),
            "tables": recipe_tables(own),
            "decision": decision_rule(own),
            "methods": recipe_methods(own),
            "explained": _explained(results.explanations.get(own.recipe)),
        }
        for own in current
    }
    write_page(
        path,
        "report.html",
        title=params.report.title,
        findings=findings,
        summaries=current,
        leaders=leaders(current),
        outdated=results.outdated,
        compared=compared,
        gated=params.promotion is not None,
        figures=_embedded(figures),
        tables=tables,
        details=details,
        methods=study_methods(findings, params.merge),
        scored=results.scored,
        given=GIVEN,
        unit_rule=RULE,
        suspicious=SUSPICIOUS,
    )
