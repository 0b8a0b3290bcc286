"""On request: test a model under speckle, map what it looks at, and show its worst errors."""

import shutil
import sys

from .. import progress
from ..digests import file_digest
from ..errors import UserError
from ..evaluation.summary import Summary
from ..explanations.importance import importance
from ..explanations.maps import Mapper, pointing
from ..explanations.result import Explanation
from ..explanations.robustness import robustness
from ..explanations.subjects import Subjects
from ..inference.predictor import load_model
from ..reporting.explanation_files import write_explanation_files
from ..reporting.gallery import write_gallery
from ..study.layout import Layout, RecipePaths
from ..study.params import Explain, Params
from ..study.storage import read_document, write_document
from ._runner import run_stage

_SWAPPED = 128  # images, whose features are all held in memory


def explain(paths: RecipePaths, settings: Explain) -> None:
    model, subjects = load_model(paths.bundle), Subjects(paths)
    if subjects.held_out.empty:
        raise UserError("It needs test or external images, and the study shows none.")
    some = subjects.held_out[: settings.images][:_SWAPPED]
    example = model.located(next(subjects.scans(some)))
    mapper = Mapper(model, example, settings.grid, occlusion=settings.occlusion)
    batch = model.batch(map(model.located, subjects.scans(some)))
    blocks, features = importance(model.bundle, batch)
    noisy, games = [], []
    for title, rows in subjects.slices(settings.images):
        noisy += list(robustness(model, subjects, title, rows, settings.sigmas))
        played = rows[(rows["label"] == model.classes[-1]) & (rows["outline"] != "")]
        if mapper.method and len(played):
            scans = progress.track(subjects.scans(played), len(played), "Maps")
            points = (mapper.point(model.located(own), own.region_or_all()) for own in scans)
            games.append(pointing(title, played, points))
    explained = Explanation(
        recipe=paths.name,
        track=read_document(paths.summary, Summary).kind,
        summary=file_digest(paths.summary),
        robustness=noisy,
        map=mapper.method,
        pointing=games,
        blocks=blocks,
        features=features,
    )
    folder = paths.results / "explanations"
    shutil.rmtree(folder, ignore_errors=True)
    write_explanation_files(folder, explained)
    write_gallery(folder / "gallery.html", model, mapper, subjects, settings.errors)
    write_document(paths.explanation, explained)


def _requested(layout: Layout, params: Params) -> None:
    explain(layout.recipe(sys.argv[1], tuple(params.sources)), params.explain[sys.argv[1]])


if __name__ == "__main__":
    run_stage("explain", _requested)
