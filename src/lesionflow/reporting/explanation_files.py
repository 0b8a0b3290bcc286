"""An explanation's tables and figure. They name no image or patient."""

from itertools import groupby
from pathlib import Path

from lesionflow.evaluation.intervals import Estimate
from lesionflow.explanations.result import Explanation, Noisy
from lesionflow.reporting.drawing import forest, saved, style
from lesionflow.reporting.tables import Row, as_frame
from lesionflow.study.frames import write_csv
from lesionflow.study.storage import replace_file

_COLOURS = {"none": "0.2", "gaussian": "C0", "rayleigh": "C1"}


def _noise(own: Noisy) -> str:
    return f"{own.noise.capitalize()}, {own.sigma:g}" if own.sigma else "None"


def explanation_tables(explained: Explanation) -> dict[str, list[Row]]:
    """Those that it has rows for, by name."""
    tables: dict[str, list[Row]] = {
        "robustness": [
            {
                "Scored on": own.title,
                "n": own.n,
                "Speckle": _noise(own),
                "AUC": own.metrics["auc"],
                "Change in AUC": own.metrics.get("change", ""),
                "Sensitivity": own.metrics["sensitivity"],
                "Specificity": own.metrics["specificity"],
            }
            for own in explained.robustness
        ],
        "pointing": [
            {
                "Scored on": own.title,
                "n": own.n,
                "Map": explained.map or "",
                "Peak in the outline": own.hits,
                "By chance": own.chance,
                "Gain": own.gain,
            }
            for own in explained.pointing
        ],
    }
    for name, moves in {"blocks": explained.blocks, "features": explained.features}.items():
        tables[name] = [{"Input": key, "Probability moves by": own} for key, own in moves.items()]
    return {name: rows for name, rows in tables.items() if rows}


@style()
def robustness_plot(explained: Explanation) -> bytes:
    rows: list[tuple[str, Estimate | None, str]] = []
    for heading, each in groupby(explained.robustness, lambda own: f"{own.title} (n = {own.n})"):
        rows.append((heading, None, ""))
        rows += [(_noise(own), own.metrics["auc"], _COLOURS[own.noise]) for own in each]
    return saved(forest(rows, f"{explained.recipe} ({explained.track}) under speckle"))


def write_explanation_files(folder: Path, explained: Explanation) -> None:
    replace_file(folder / "robustness.svg", robustness_plot(explained))
    for name, rows in explanation_tables(explained).items():
        named: list[Row] = [
            {"Recipe": explained.recipe, "Track": explained.track, **own} for own in rows
        ]
        write_csv(folder / f"{name}.csv", as_frame(named))
