"""The gallery of a model's worst errors. It shows scans and names files, so it stays local."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from lesionflow.explanations.maps import Mapper
from lesionflow.explanations.result import MAPS
from lesionflow.explanations.subjects import Subjects
from lesionflow.inference.picture_files import overlay
from lesionflow.inference.predictions import Pictures
from lesionflow.inference.predictor import Predictor
from lesionflow.reporting.pages import write_page
from lesionflow.reporting.thumbnails import Tile, scaled_to, thumbnail

_SIDE = 260


def worst_errors(rows: pd.DataFrame, label: str, most: int) -> pd.DataFrame:
    wrong = rows[(rows["label"] == label) & (rows["predicted"] != label)]
    return wrong.nsmallest(most, f"p_{label}")


def _tiles(
    model: Predictor, mapper: Mapper, subjects: Subjects, rows: pd.DataFrame
) -> Iterator[Tile]:
    positive = model.classes[-1]
    for row, scan in zip(rows.to_dict("records"), subjects.scans(rows), strict=True):
        heat = mapper.map(model.located(scan)) if mapper.method else None
        if heat is not None and mapper.method != "patches":  # only those have a scale of their own
            heat = 0.65 * heat / (heat.max() or 1)
        heat = None if heat is None else scaled_to(_SIDE, heat)
        painted = overlay(Pictures(scaled_to(_SIDE, scan.pixels), None, heat))
        picture = thumbnail(painted[..., ::-1], scan.region, _SIDE)
        said = f"Called {row['predicted']}, with p({positive}) {row[f'p_{positive}']:.3f}"
        yield Tile(picture, f"{row['source']}: {row['file']}", said)


def write_gallery(
    path: Path, model: Predictor, mapper: Mapper, subjects: Subjects, most: int
) -> None:
    errors = {
        label: list(_tiles(model, mapper, subjects, worst_errors(subjects.held_out, label, most)))
        for label in reversed(model.classes)
    }
    title, heat = f"The worst errors of {model.name}", MAPS.get(mapper.method or "")
    write_page(
        path, "gallery.html", title=title, errors=errors, heat=heat, positive=model.classes[-1]
    )
