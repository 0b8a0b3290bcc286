"""The study's report. It names no file or patient, and shows no scan."""

from collections.abc import Sequence
from pathlib import Path

from lesionflow.cohort.findings import Findings
from lesionflow.evaluation.summary import Summary
from lesionflow.reporting.pages import data_uri, write_page
from lesionflow.reporting.plots import confusion_plot, further_plots, roc_plot

_HEADINGS = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "brier": "Brier",
}


def _plots(summary: Summary) -> dict[str, str]:
    plots = {
        "ROC": roc_plot(summary),
        **further_plots(summary),
        "confusion": confusion_plot(summary),
    }
    return {name: data_uri(plot, "png") for name, plot in plots.items()}


def write_report(
    path: Path, title: str, findings: Findings, summaries: Sequence[Summary], scored: int
) -> None:
    """A recipe last run on another cohort is named but not compared."""
    current = [own for own in summaries if own.data["cohort"] == findings.cohort]
    write_page(
        path,
        "report.html",
        title=title,
        findings=findings,
        summaries=current,
        outdated=[own.recipe for own in summaries if own not in current],
        plots={own.recipe: _plots(own) for own in current},
        headings=_HEADINGS,
        scored=scored,
    )
