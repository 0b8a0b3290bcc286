"""Running a study unattended."""

from typing import Annotated

import typer
from typer import Option

from .. import printing
from . import options
from .options import Device, Folder, Jobs, Json, Recipes, Scheduler

commands = typer.Typer()


@commands.command()
def retrain(
    recipes: Recipes = None,
    device: Device = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Run, and promote the new model if it passes the gate."""
    from .. import retraining

    options.use(device, jobs, scheduler)
    decisions = retraining.retrain(options.layout(), recipes or [])
    if as_json:
        return printing.show_json({"decisions": [own.model_dump(mode="json") for own in decisions]})
    for own in decisions:
        if new := own.arrivals:
            auc = new.metrics["auc"]
            printing.show(f"On {new.images:,} new images the champion's AUC was {auc}.", *new.drift)
        printing.show(own.summary)


@commands.command()
def schedule(
    cron: Annotated[str, Option(help="When, as in '0 2 * * 0' for Sundays at two.")],
    recipes: Recipes = None,
    timezone: Annotated[str, Option(help="Such as Europe/Warsaw.")] = "UTC",
    port: Annotated[int | None, Option(min=1, max=65535, help="Prefect's; usually 4200.")] = None,
    device: Device = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    folder: Folder = None,
) -> None:
    """Run `retrain` on a cron, as a Prefect deployment, until Ctrl-C."""
    from .. import scheduling

    options.use(device, jobs, scheduler)
    scheduling.schedule(options.layout(), recipes or [], cron, timezone, port)


@commands.command()
def rollback(
    recipe: Annotated[str | None, Option(help="If several have a champion.")] = None,
    to: Annotated[int | None, Option(min=1, help="A version; by default the one before.")] = None,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Make the previous champion, or any version, the champion."""
    from ..champions import roll_back

    version = roll_back(options.layout(), recipe, to)
    if as_json:
        return printing.show_json({"recipe": version.name, "champion": int(version.version)})
    printing.show(f"Version {version.version} of {version.name} is the champion.")


@commands.command()
def clean(
    keep: Annotated[float, Option(min=0, help="Gigabytes of the side cache to keep.")] = 4,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say how much.")] = False,
    as_json: Json = False,
    folder: Folder = None,
) -> None:
    """Free old caches. Sources, frozen results and registered models keep all that they need."""
    from .. import cleaning

    freed = cleaning.clean(options.layout(), keep, dry_run=dry_run)
    if as_json:
        return printing.show_json(freed)
    names = {"dvc_cache": "DVC's cache", "side_cache": "the side cache", "scratch": "scratch files"}
    sizes = ", ".join(f"{freed[key] / 1e6:,.0f} MB of {name}" for key, name in names.items())
    printing.show(f"{'Would free' if dry_run else 'Freed'} {sizes}.")
