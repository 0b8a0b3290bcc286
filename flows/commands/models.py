"""Using a trained model."""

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
    Jobs,
    Joins,
    Json,
    Labels,
    Pattern,
    Reader,
    Recipe,
    Sheet,
    Table,
)

commands = typer.Typer()


@commands.command()
def predict(
    images: Annotated[list[Path], Argument(metavar="IMAGE", help="Files or folders.")],
    mask: Annotated[list[Path] | None, Option(help="The lesion's outline, or a folder.")] = None,
    recipe: Recipe = None,
    model: Annotated[Path | None, Option(help="A bundle's folder; needs no study.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write outlines and heatmaps.")] = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Give each image's probabilities, decision, outline and heatmap."""
    from ...inference.predictor import load_model
    from ...inference.requests import gather
    from ...study.api import Study
    from ..predicting import predict_and_show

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


@commands.command()
def calibrate(
    path: Annotated[
        Path, Argument(metavar="PATH", help="A few dozen labelled cases, laid out as for `add`.")
    ],
    recipe: Recipe = None,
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
    """Refit a model's probabilities and threshold for a new site."""
    from ..calibrating import calibrate_and_show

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


@commands.command()
def export(
    out: Annotated[Path, Argument(metavar="DIR", help="A new folder.")],
    recipe: Recipe = None,
    version: Annotated[int | None, Option(min=1, help="A version in the registry.")] = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Write a bundle that predicts offline, without the study."""
    from ...inference.bundle import Bundle
    from ..champions import chosen_bundle

    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise UserError(f"{out} exists, and is never overwritten. Choose a new folder.")
    source, about = chosen_bundle(options.layout(), recipe, version)
    (bundle := Bundle.read(source)).copy_to(out)
    if as_json:
        return printing.show_json({"bundle": str(out), "recipe": bundle.card.name, "which": about})
    printing.show(
        f"Exported {bundle.card.name}, {about}.",
        f"To use it: lesionflow predict IMAGE --model {out}",
    )


@commands.command()
def serve(
    recipe: Recipe = None,
    model: Annotated[Path | None, Option(help="A bundle's folder; needs no study.")] = None,
    host: Annotated[str, Option(help="Any but loopback needs LESIONFLOW_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    jobs: Jobs = None,
    folder: Folder = None,
) -> None:
    """Serve predictions, and a page for them, until Ctrl-C. It follows the champion."""
    from .. import serving

    if model and recipe:
        raise UserError("--model and --recipe both choose the model. Give one.")
    options.use(None, jobs, None)
    serving.serve(options.study(), model, recipe, host, port)
