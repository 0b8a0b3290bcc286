"""Training recipes, and studying their results."""

import gc
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .. import printing
from . import options
from .options import (
    Device,
    Folder,
    Jobs,
    Json,
    Recipes,
    Scheduler,
    Sets,
    Sheet,
)

commands = typer.Typer()


@commands.command()
def recipes(as_json: Json = False, folder: Folder = None) -> None:
    """List the built-in recipes and their presets."""
    from ...study.params_file import built_in_recipe
    from ...study.presets import presets
    from ...study.recipe import built_in_recipes
    from ...sweeps.grid import sweep_presets

    described = built_in_recipes() | {name: own.description for name, own in presets().items()}
    found = [
        {"name": name, "track": built_in_recipe(name).track, "description": description}
        for name, description in described.items()
    ]
    if as_json:
        return printing.show_json(found)
    printing.show_table(list(one.values()) for one in found)
    printing.show("", "Presets for `sweep`:")
    printing.show_table(sweep_presets().items())


@commands.command()
def run(
    recipes: Recipes = None,
    sets: Sets = None,
    final: Annotated[bool, Option("--final", help="Open a sealed study's held-out data.")] = False,
    device: Device = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Rerun what is stale, log it, and print the results.

    A study without recipes gets fusion-auto. `lesionflow recipes` lists the others.
    """
    from ...cohort.findings import Findings
    from ...study.storage import read_document
    from .. import running

    options.use(device, jobs, scheduler)
    layout = options.layout()
    outcome = running.run(layout, recipes or [], sets or [], final=final)
    warnings = read_document(layout.merge / "findings.json", Findings).warnings()
    if as_json:
        metrics = {own.recipe: own.metrics() for own in outcome.summaries}
        result = {"ran": outcome.ran, "recipes": metrics, "mlflow_runs": outcome.mlflow_runs}
        return printing.show_json(result | {"warnings": warnings, "report": str(layout.report)})
    printing.show("" if outcome.ran else "Nothing was stale.\n")
    printing.show_comparison(outcome.summaries)
    printing.show("", *warnings, f"Report: {layout.report}")


@commands.command()
def status(as_json: Json = False, folder: Folder = None) -> None:
    """Say which stages are stale, and why."""
    gc.disable()  # It is over in a second, most of which is imports.
    from ..status import status

    params, stale = status(options.layout())
    if as_json:
        names = {"sources": list(params.sources), "recipes": list(params.recipes)}
        return printing.show_json({"stale": stale, **names})
    if not params.sources:
        return printing.show("The study has no sources yet. Add one with `lesionflow add PATH`.")
    if not stale:
        return printing.show("Everything is up to date.")
    printing.show_table((stage, "; ".join(reasons)) for stage, reasons in stale.items())


@commands.command()
def compare(
    what: Annotated[
        list[str] | None,
        Argument(metavar="WHAT", help="A recipe, an MLflow run's name or id, or a CSV."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, results/compare/.")] = None,
    sheet: Sheet = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Test whether models differ, on the cases that they share."""
    from ..comparing import compare_and_show

    compare_and_show(options.study(), what or [], out, sheet, as_json=as_json)


@commands.command()
def sweep(
    what: Annotated[
        str | None, Argument(metavar="WHAT", help="A recipe, a YAML file or a preset.")
    ] = None,
    grid: Annotated[
        list[str] | None, Option(metavar="KEY=A,B", help="A param and its values.")
    ] = None,
    sets: Sets = None,
    seeds: Annotated[int | None, Option(help="Training seeds for each cell.")] = None,
    repeats: Annotated[int | None, Option(help="Times that dev is dealt into folds.")] = None,
    full: Annotated[bool, Option("--full", help="Run a preset at its paper's sizes.")] = False,
    name: Annotated[str | None, Option(help="Names its folder and its MLflow runs.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the fits.")] = False,
    device: Device = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Cross-validate a grid of params, and rank its cells. params.yaml stays as it is."""
    from ...sweeps.grid import request_for
    from ..sweep_command import sweep_and_show

    options.use(device, jobs, scheduler)
    request = request_for(what, full=full)
    request = request.with_flags(grid or [], sets or [], name, seeds=seeds, repeats=repeats)
    sweep_and_show(options.layout(), request, dry_run=dry_run, as_json=as_json)


@commands.command()
def explain(
    recipes: Recipes = None,
    sets: Sets = None,
    jobs: Jobs = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Test models under speckle, and map what they look at."""
    from ..explaining import explain_and_show

    options.use(None, jobs, None)
    explain_and_show(options.layout(), recipes or [], sets or [], as_json=as_json)


@commands.command()
def freeze(
    name: Annotated[str, Argument(metavar="NAME")], as_json: Json = False, folder: Folder = None
) -> None:
    """Pin the results for a paper, under frozen/NAME."""
    from ..freezing import freeze_study

    frozen = freeze_study(options.layout(), name)
    if as_json:
        return printing.show_json({"frozen": str(frozen)})
    printing.show(f"Froze the study as {frozen}. Commit frozen/{name}.dvc, and `dvc push`.")


@commands.command()
def ui(
    mlflow_port: Annotated[int | None, Option(min=1, max=65535, help="Usually 5000.")] = None,
    prefect_port: Annotated[int | None, Option(min=1, max=65535, help="Usually 4200.")] = None,
    folder: Folder = None,
) -> None:
    """Serve the MLflow and Prefect UIs, until Ctrl-C."""
    from ..ui import serve_uis

    serve_uis(options.layout(), mlflow_port, prefect_port)
