"""The options that several commands share."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ... import cluster, hardware
from ...errors import UserError
from ...study.layout import Layout

_study = Path()


def choose_study(folder: Path | None) -> None:
    global _study
    _study = folder or _study


def study() -> Path:
    return _study


def layout() -> Layout:
    return Layout.of_study(_study)


def _recipe_names() -> list[str]:
    """For the shell to complete: the built-in ones, and those that the study has trained."""
    from ...study.recipe import built_in_recipes

    return sorted({*built_in_recipes(), *(own.name for own in Layout(_study).recipes.glob("*/"))})


# -C is accepted before and after the command's name. Other paths stay relative to the shell.
Folder = Annotated[
    Path | None, Option("-C", metavar="DIR", callback=choose_study, help="The study's folder.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Table = Annotated[Path | None, Option(help="A CSV, TSV or Excel table of labels.")]
Sheet = Annotated[str | None, Option(help="The workbook's sheet.")]
Reader = Annotated[str | None, Option(help="Read this layout, instead of recognising one.")]
Pattern = Annotated[str | None, Option(help="Path fields, as in '{patient}/{side}/*'.")]
Columns = Annotated[
    list[str] | None,
    Option(
        metavar="ROLE=NAME",
        help="The column for file, label, patient, lesion, side, accession, mask, box, circle or "
        "polygon.",
    ),
]
Joins = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=KEY", help="Match a column to a DICOM keyword or a --pattern field."),
]
Labels = Annotated[
    list[str] | None, Option(metavar="TEXT=LABEL", help="What a label means, as in 1=malignant.")
]
Sets = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a param.")]
Recipes = Annotated[
    list[str] | None,
    Argument(metavar="RECIPE", help="By default, the study's.", autocompletion=_recipe_names),
]
Recipe = Annotated[
    str | None, Option(help="By default, the best suited.", autocompletion=_recipe_names)
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to work on.")]
Device = Annotated[str | None, Option(help="auto, cpu, cuda or mps.")]
Jobs = Annotated[int | None, Option(min=1, help="Workers; by default one a core.")]


def use(device: str | None, jobs: int | None, scheduler: str | None) -> None:
    chosen: dict[str, object] = {hardware.DEVICE_VARIABLE: device, hardware.JOBS_VARIABLE: jobs}
    chosen[cluster.SCHEDULER_VARIABLE] = scheduler
    os.environ.update({variable: str(value) for variable, value in chosen.items() if value})
    if device:
        hardware.device()
    if scheduler:
        cluster.connect(layout().root)


def _pairs(flag: str, given: list[str] | None) -> dict[str, str]:
    for text in given or []:
        if "=" not in text:
            raise UserError(f"{flag} needs two parts joined by '=', but got '{text}'.")
    parts = (text.rpartition("=") for text in given or [])
    return {key.strip(): value.strip() for key, _, value in parts}


def mappings(column: Columns, join: Joins, label: Labels) -> dict[str, Any]:
    return {
        "columns": _pairs("--column", column),
        "join": _pairs("--join", join),
        "labels": _pairs("--label", label),
    }
