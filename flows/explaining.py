"""The `explain` command's work, and its result as text."""

from collections.abc import Sequence

from ..errors import UserError
from ..explanations.result import MAPS, Cost, Explanation
from ..study.layout import Layout
from ..study.locking import locked
from ..study.params import Explain
from ..study.params_file import ParamsFile, split_assignment
from ..study.storage import read_document, write_document
from .printing import show, show_json, show_table
from .running import include, settle, update
from .tracking import saved_anyway

_MOST_SHOWN = 8


def _show(layout: Layout, explained: Explanation, cost: Cost) -> None:
    from ..reporting.explanation_files import explanation_tables

    show("", f"{explained.recipe} ({explained.track})")
    for name, rows in explanation_tables(explained).items():
        shown = rows[:_MOST_SHOWN] if name == "features" else rows
        cells = ([f"{c:.3f}" if type(c) is float else c for c in row.values()] for row in shown)
        show("")
        show_table([list(rows[0]), *cells])
    show(
        "",
        f"The map is {MAPS[explained.map]}." if explained.map else "It has no view to map.",
        f"It has {cost.fitted_parameters:,} fitted and {cost.frozen_parameters:,} frozen "
        f"parameters, and takes {cost.latency_ms:,.0f} ms an image on {cost.cores} cores.",
        f"Its worst errors: {layout.recipe(explained.recipe).results}/explanations/gallery.html",
    )


def _request(file: ParamsFile, recipes: Sequence[str], sets: Sequence[str]) -> list[str]:
    """A bare key, such as `images`, is one of each recipe's `explain` section."""
    own = [text for text in sets if split_assignment("--set", text)[0] in Explain.model_fields]
    chosen = include(file, recipes, [])
    for name in chosen:
        file.request_explanation(name)
        for text in own:
            file.set(f"explain.{name}.{text.strip()}", [])
    include(file, chosen, [text for text in sets if text not in own])
    return chosen


def explain_and_show(
    layout: Layout, recipes: Sequence[str], sets: Sequence[str], *, as_json: bool
) -> None:
    with locked(layout):
        file = ParamsFile(layout.params)
        if file.is_sealed():
            raise UserError("`explain` shows held-out figures. Open the study with `run --final`.")
        chosen = _request(file, recipes, sets)
        done = update(layout, settle(layout, file), chosen, [f"explain@{own}" for own in chosen])

        from ..explanations.cost import measure_cost
        from ..explanations.subjects import Subjects
        from ..inference.predictor import load_model
        from ..reporting.mlflow_record import log_explanation

        found, sources = [], tuple(file.check().sources)
        for paths in (layout.recipe(name, sources) for name in chosen):
            explained = read_document(paths.explanation, Explanation)
            cost = measure_cost(load_model(paths.bundle), Subjects(paths))
            write_document(paths.results / "cost.json", cost)
            with saved_anyway("explain"):
                log_explanation(layout, done.mlflow_runs[paths.name], explained, cost)
            found.append((explained, cost))
    if as_json:
        each = {own.recipe: own.model_dump(mode="json") | cost.model_dump() for own, cost in found}
        return show_json({"ran": done.ran, "recipes": each})
    for explained, cost in found:
        _show(layout, explained, cost)
