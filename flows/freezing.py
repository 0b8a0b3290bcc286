"""The `freeze` command's work."""

from pathlib import Path

from ..errors import UserError
from ..study.freezing import frozen_folder, write_frozen
from ..study.layout import Layout
from ..study.locking import locked
from .pipeline import Pipeline
from .status import stale_stages


def freeze_study(layout: Layout, name: str) -> Path:
    with locked(layout):
        folder = frozen_folder(layout, name)
        params, stale = stale_stages(layout)
        if stale or not params.recipes:
            what = f"{next(iter(stale))} is stale" if params.recipes else "The study has no recipes"
            raise UserError(
                f"{what}, so there are no final results to freeze. Run `lesionflow run`."
            )
        write_frozen(layout, params, folder)
        Pipeline(layout).version(folder)
    return folder
