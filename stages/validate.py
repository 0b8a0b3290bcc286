"""Score every eligible image, and write predictions, metrics with intervals, and plots."""

import numpy as np
import pandas as pd

from ..cohort.findings import Findings
from ..digests import digest
from ..evaluation.slices import score_folds, score_slices
from ..evaluation.summary import Summary
from ..inference.bundle import Bundle
from ..methods.data import Batch
from ..reporting.plots import confusion_plot, roc_plot
from ..study.frames import read_frame, write_csv
from ..study.layout import RecipePaths
from ..study.recipe import Recipe
from ..study.scored import record_scored
from ..study.storage import read_document, write_document, write_json
from ..study.tensors import read_tensors
from ._runner import run_recipe_stage

_COLUMNS = ["source", "file", "label", "group", "split", "predicted"]


def _predictions(paths: RecipePaths, bundle: Bundle, labelled: pd.DataFrame) -> pd.DataFrame:
    """Dev rows come from the fold that held them out; the rest from the bundle."""
    rows = read_frame(paths.mask / "cases.parquet").merge(labelled, on=["case_id", "source"])
    classes, dev = bundle.card.classes, (rows["split"] == "dev").to_numpy()
    probabilities, decisions = np.zeros((len(rows), len(classes))), np.zeros(len(rows), int)
    out_of_fold = read_tensors(paths.train)
    probabilities[dev], decisions[dev] = out_of_fold["probabilities"], out_of_fold["decisions"]
    if not dev.all():
        views = read_tensors(paths.transform, bundle.card.recipe.train.model.views_used())
        batch = Batch(read_tensors(paths.extract), views).take(np.flatnonzero(~dev))
        probabilities[~dev] = bundle.probabilities(batch)
        decisions[~dev] = bundle.card.operating_point.decide(probabilities[~dev])
    shares = {f"p_{name}": probabilities[:, position] for position, name in enumerate(classes)}
    rows = rows.assign(predicted=np.array(classes)[decisions], **shares)
    return rows[[*_COLUMNS, *shares, "case_id", "fold", *rows.filter(["dice", "detected"])]]


def validate(paths: RecipePaths, recipe: Recipe) -> None:
    bundle, labelled = Bundle.read(paths.bundle), read_frame(paths.merge / "labels.parquet")
    predictions, card = _predictions(paths, bundle, labelled), bundle.card
    ineligible = labelled.loc[~labelled["case_id"].isin(predictions["case_id"]), ["source", "file"]]
    params = card.recipe.model_dump(mode="json", exclude={"validation"})
    cohort = read_document(paths.merge / "findings.json", Findings).cohort
    settings = recipe.validation
    summary = Summary(
        recipe=paths.name,
        track=recipe.track,
        classes=card.classes,
        threshold=card.operating_point.threshold,
        ineligible=len(ineligible),
        slices=score_slices(predictions, card.classes, settings.resamples, settings.seed),
        folds=score_folds(predictions, card.classes),
        params=params | {"validate": settings.model_dump()},
        data={"cohort": cohort, "training": card.training_data},
    )
    if (predictions["split"] != "dev").any():
        record_scored(paths.scored, digest(params, card.classes))
    write_csv(paths.results / "predictions.csv", predictions)
    write_csv(paths.results / "ineligible.csv", ineligible.assign(reason="no outline"))
    write_json(paths.results / "metrics.json", summary.metrics())
    (paths.results / "roc.png").write_bytes(roc_plot(summary))
    (paths.results / "confusion.png").write_bytes(confusion_plot(summary))
    write_document(paths.summary, summary)


if __name__ == "__main__":
    run_recipe_stage(validate)
