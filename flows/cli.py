"""The command line. Each command imports what it needs, so that the others start quickly."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .. import __version__, progress
from ..errors import StageCrashed, UserError
from . import operations, options, printing
from .options import (
    Columns,
    Device,
    Folder,
    Jobs,
    Joins,
    Json,
    Labels,
    Pattern,
    Reader,
    Recipes,
    Scheduler,
    Sets,
    Sheet,
    Table,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_SECONDS_TO_LEAVE = 20


def _show_version(wanted: bool) -> None:
    if wanted:
        printing.show(__version__)
        raise typer.Exit


@app.callback()
def common(
    folder: Folder = None,
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Train lesion classifiers, and measure how they do at another hospital.

    Research software, not a medical device.
    """


@app.command()
def demo(
    directory: Annotated[Path | None, Argument(metavar="[DIR]")] = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Make a study from two simulated sites, and run it."""
    from .demo import NOTICE, RECIPES, demo_study

    root = options.study() / (directory or ("demo" if options.study() == Path() else ""))
    options.choose_study(demo_study(root).layout.root)
    run(RECIPES, as_json=as_json)
    (progress.note if as_json else printing.show)(NOTICE)


@app.command()
def init(
    directory: Annotated[Path, Argument(metavar="DIR")] = Path(),
    sealed: Annotated[bool, Option("--sealed", help="Show only dev until `run --final`.")] = False,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Make a study."""
    from ..study.api import Study

    root = Study.init(options.study() / directory, sealed=sealed).layout.root
    if as_json:
        return printing.show_json({"study": str(root)})
    printing.show(f"Made the study {root}. Give it data with `lesionflow -C DIR add PATH`.")


@app.command()
def add(
    path: Path,
    name: Annotated[str | None, Option(help="The source's name; by default its folder's.")] = None,
    external: Annotated[bool, Option("--external", help="Score on it; never train.")] = False,
    table: Table = None,
    sheet: Sheet = None,
    column: Columns = None,
    join: Joins = None,
    pattern: Pattern = None,
    label: Labels = None,
    reader: Reader = None,
    organ: Annotated[str | None, Option(help="Such as breast or thyroid.")] = None,
    modality: Annotated[str | None, Option(help="Such as ultrasound or mammography.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only make a contact sheet.")] = False,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Recognise a folder or zip, and record it as a source. It is never written to."""
    from ..study.api import Study

    settings = options.mappings(column, join, label) | {"sheet": sheet, "pattern": pattern}
    settings |= {"external": external, "reader": reader, "organ": organ, "modality": modality}
    survey = Study(options.study()).add(path, name=name, table=table, dry_run=dry_run, **settings)
    if as_json:
        return printing.show_json(vars(survey) | {"notices": [n._asdict() for n in survey.notices]})
    printing.show_survey(survey)


@app.command()
def audit(
    paths: Annotated[list[Path] | None, Argument(metavar="[PATH]...")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, audit/.")] = None,
    table: Table = None,
    sheet: Sheet = None,
    column: Columns = None,
    join: Joins = None,
    pattern: Pattern = None,
    label: Labels = None,
    reader: Reader = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Find copies, label conflicts and shortcuts in folders, or in the study's sources."""
    from ..study.auditing import audit_paths, audit_study

    out = out or options.study() / "audit"
    settings = options.mappings(column, join, label) | {"sheet": sheet, "pattern": pattern}
    if paths:
        findings = audit_paths(paths, out, table, reader=reader, **settings)
    elif table or reader or any(settings.values()):
        raise UserError("These options describe a PATH to audit. Give the PATH too.")
    else:
        findings = audit_study(options.layout(), out)
    if as_json:
        return printing.show_json(findings.model_dump() | {"warnings": findings.warnings()})
    printing.show_findings(findings)
    printing.show("", f"Pictures: {out / 'audit.html'}")


@app.command()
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
    """Rerun what is stale, log it to MLflow, and print the comparison."""
    from ..cohort.findings import Findings
    from ..study.storage import read_document
    from . import running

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


@app.command()
def status(as_json: Json = False, folder: Folder = None) -> None:
    """Say which stages are stale, and why."""
    from .status import status

    params, stale = status(options.layout())
    if as_json:
        names = {"sources": list(params.sources), "recipes": list(params.recipes)}
        return printing.show_json({"stale": stale, **names})
    if not params.sources:
        return printing.show("The study has no sources yet. Add one with `lesionflow add PATH`.")
    if not stale:
        return printing.show("Everything is up to date.")
    printing.show_table((stage, "; ".join(reasons)) for stage, reasons in stale.items())


@app.command()
def compare(
    what: Annotated[
        list[str] | None,
        Argument(metavar="[WHAT]...", help="A recipe, an MLflow run's name or id, or a CSV."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, results/compare/.")] = None,
    sheet: Sheet = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Test whether recipes, past runs or outside predictions differ, on the cases they share."""
    from .comparing import compare_and_show

    compare_and_show(options.study(), what or [], out, sheet, as_json=as_json)


@app.command()
def sweep(
    what: Annotated[
        str | None, Argument(metavar="[WHAT]", help="A recipe, a YAML file or a preset.")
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
    """Cross-validate a grid of params on dev, and rank its cells. params.yaml stays as it is."""
    from ..sweeps.grid import request_for
    from .sweep_command import sweep_and_show

    options.use(device, jobs, scheduler)
    request = request_for(what, full=full)
    request = request.with_flags(grid or [], sets or [], name, seeds=seeds, repeats=repeats)
    sweep_and_show(options.layout(), request, dry_run=dry_run, as_json=as_json)


@app.command()
def explain(
    recipes: Recipes = None,
    sets: Sets = None,
    jobs: Jobs = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Test trained recipes under speckle, map what they look at, and show their worst errors."""
    from .explaining import explain_and_show

    options.use(None, jobs, None)
    explain_and_show(options.layout(), recipes or [], sets or [], as_json=as_json)


@app.command()
def freeze(name: str, as_json: Json = False, folder: Folder = None) -> None:
    """Pin the cohort, predictions, models, report and environment, under frozen/NAME."""
    from .freezing import freeze_study

    frozen = freeze_study(options.layout(), name)
    if as_json:
        return printing.show_json({"frozen": str(frozen)})
    printing.show(f"Froze the study as {frozen}. Commit frozen/{name}.dvc, and `dvc push`.")


@app.command()
def recipes(as_json: Json = False, folder: Folder = None) -> None:
    """List the built-in recipes and their presets."""
    from ..study.params_file import built_in_recipe
    from ..study.presets import presets
    from ..study.recipe import built_in_recipes
    from ..sweeps.grid import sweep_presets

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


@app.command()
def predict(
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Files or folders.")],
    mask: Annotated[list[Path] | None, Option(help="The lesion's outline, or a folder.")] = None,
    recipe: Annotated[str | None, Option(help="By default, the best suited.")] = None,
    model: Annotated[Path | None, Option(help="A bundle's folder; needs no study.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write outlines and heatmaps.")] = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Give each image's probabilities, decision, outline and heatmap."""
    from ..inference.predictor import load_model
    from ..inference.requests import gather
    from ..study.api import Study
    from .predicting import predict_and_show

    if model and recipe:
        raise UserError("--model and --recipe both choose the model. Give one.")
    requests = gather(images, mask or [])
    outlined = any(request.masks for request in requests)
    predictor = (
        load_model(model) if model else Study(options.study()).model(recipe, outlined=outlined)
    )
    if mask and not predictor.outlined:
        progress.note(f"'{predictor.name}' is automatic, and does not use the mask.")
    predict_and_show(predictor, requests, images, out, as_json=as_json)


@app.command()
def calibrate(
    path: Annotated[Path, Argument(help="A few dozen labelled cases, laid out as for `add`.")],
    recipe: Annotated[str | None, Option(help="By default, as for `predict`.")] = None,
    name: Annotated[str | None, Option(help="The site's name; by default its folder's.")] = None,
    table: Table = None,
    sheet: Sheet = None,
    column: Columns = None,
    join: Joins = None,
    pattern: Pattern = None,
    label: Labels = None,
    reader: Reader = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Refit a model's probabilities and threshold for a new site, as a new version."""
    from .calibrating import calibrate_and_show

    settings = options.mappings(column, join, label) | {"sheet": sheet, "pattern": pattern}
    calibrate_and_show(
        options.study(),
        path,
        recipe,
        as_json=as_json,
        name=name,
        table=table,
        reader=reader,
        **settings,
    )


@app.command()
def ui(
    mlflow_port: Annotated[int | None, Option(min=1, max=65535, help="Usually 5000.")] = None,
    prefect_port: Annotated[int | None, Option(min=1, max=65535, help="Usually 4200.")] = None,
    folder: Folder = None,
) -> None:
    """Serve the MLflow and Prefect UIs on this machine, until Ctrl-C."""
    from .ui import serve_uis

    serve_uis(options.layout(), mlflow_port, prefect_port)


app.add_typer(operations.commands)


def _leave_soon(code: int) -> None:
    """Prefect would wait minutes for a server that has gone. The reaper ends any children."""
    deadline = threading.Timer(_SECONDS_TO_LEAVE, os._exit, [code])
    deadline.daemon = True
    deadline.start()


def _interrupt(*_: object) -> None:
    _leave_soon(130)
    raise KeyboardInterrupt


def main() -> None:
    # Imports make millions of objects that last, and the usual setting searches them over and over.
    gc.set_threshold(5000, 20, 50)
    atexit.register(gc.freeze)
    # Being asked to end cleans up as Ctrl-C does, even where the shell told us to ignore Ctrl-C.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and not (name == "SIGHUP" and signal.getsignal(signal.SIGHUP)):
            signal.signal(getattr(signal, name), _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="lesionflow")
    except SystemExit as leaving:
        sys.stdout.flush()
        _leave_soon(leaving.code if isinstance(leaving.code, int) else 0)
        raise
    except (UserError, OSError, StageCrashed) as error:
        if isinstance(error, UserError) and (path := os.environ.get(progress.ERROR_FILE_VARIABLE)):
            Path(path).write_text(str(error), "utf-8")
        else:
            print(printing.printable(f"Error: {error}"), file=sys.stderr)
        _leave_soon(code := 2 if isinstance(error, UserError) else 1)
        sys.exit(code)
