"""Making a study, and giving it data."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ... import progress
from ...errors import UserError
from .. import printing
from . import options
from .options import (
    Columns,
    Folder,
    Joins,
    Json,
    Labels,
    Pattern,
    Reader,
    Sheet,
    Table,
)
from .training import run

commands = typer.Typer()


def _typed(root: Path) -> str:
    """How a command for this study starts."""
    if (root := root.resolve()) == Path.cwd():
        return "lesionflow"
    near = root.relative_to(Path.cwd()) if root.is_relative_to(Path.cwd()) else root
    return shlex.join(["lesionflow", "-C", str(near)])


@commands.command()
def demo(
    directory: Annotated[Path | None, Argument(metavar="DIR", help="By default, demo/.")] = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Make a study from two simulated sites, and run it."""
    from ..demo import NOTICE, RECIPES, demo_study

    root = options.study() / (directory or ("demo" if options.study() == Path() else ""))
    options.choose_study(demo_study(root).layout.root)
    run(RECIPES, as_json=as_json)
    (progress.note if as_json else printing.show)(NOTICE)


@commands.command()
def init(
    directory: Annotated[Path, Argument(metavar="DIR", help="By default, here.")] = Path(),
    sealed: Annotated[bool, Option("--sealed", help="Show only dev until `run --final`.")] = False,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Make a study."""
    from ...study.api import Study

    root = Study.init(options.study() / directory, sealed=sealed).layout.root
    if as_json:
        return printing.show_json({"study": str(root)})
    printing.show(f"Made the study {root}. Give it data with `{_typed(root)} add PATH`.")


@commands.command()
def add(
    path: Annotated[Path, Argument(metavar="PATH", help="A folder or zip of images.")],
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
    """Record a folder or zip as a source. It is never written to."""
    from ...study.api import Study

    settings = options.mappings(column, join, label) | {"sheet": sheet, "pattern": pattern}
    settings |= {"external": external, "reader": reader, "organ": organ, "modality": modality}
    survey = Study(options.study()).add(path, name=name, table=table, dry_run=dry_run, **settings)
    if as_json:
        return printing.show_json(vars(survey) | {"notices": [n._asdict() for n in survey.notices]})
    printing.show_survey(survey)
    if survey.labels and not (dry_run or survey.external):
        printing.show(f"Train with `{_typed(options.study())} run`.")


@commands.command()
def audit(
    paths: Annotated[list[Path] | None, Argument(metavar="PATH", help="Folders or zips.")] = None,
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
    """Find copies, label conflicts and shortcuts.

    In the PATHs, which need no study, or else in the study's sources.
    """
    from ...study.auditing import audit_paths, audit_study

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
