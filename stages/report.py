"""Compare the recipes, and write the HTML report."""

from ..reporting.report import write_report
from ..study.cache import Cache
from ..study.layout import Layout
from ..study.params import Params
from ..study.results import read_results_of
from ._runner import run_stage


def report(layout: Layout, params: Params) -> None:
    write_report(layout.report, params, read_results_of(layout, params), Cache(layout.cache))


if __name__ == "__main__":
    run_stage("report", report)
