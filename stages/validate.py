"""Score every eligible image, and write predictions, metrics with intervals, and plots."""

import numpy as np
import pandas as pd

from ..cohort.findings import Findings
from ..digests import digest
from ..evaluation.slices import score_folds, score_slices, score_units, with_isotonic
from ..evaluation.subgroups import withheld
from ..evaluation.summary import Summary
from ..inference.bundle import read_card
from ..reporting.recipe_files import write_recipe_files
from ..study.cache import Cache
from ..study.frames import read_frame, write_csv
from ..study.insights import read_insights
from ..study.layout import RecipePaths
from ..study.presets import shortfalls
from ..study.recipe import Recipe
from ..study.samples import at_site
from ..study.scored import record_scored
from ..study.storage import read_document, write_document, write_json
from ..study.tensors import read_tensors
from ._runner import run_recipe_stage

_COLUMNS = ["source", "file", "label", "group", "split", "predicted"]


def _predictions(
    paths: RecipePaths, classes: tuple[str, ...], labelled: pd.DataFrame
) -> pd.DataFrame:
    rows = read_frame(paths.mask / "cases.parquet").merge(labelled, on=["case_id", "source"])
    probabilities, decisions = read_tensors(paths.train, ["probabilities", "decisions"]).values()
    shares = {f"p_{name}": probabilities[:, position] for position, name in enumerate(classes)}
    rows = rows.assign(predicted=np.array(classes)[decisions], **shares)
    columns = [*_COLUMNS, *shares, "case_id", "fold", *rows.filter(["dice", "detected"])]
    return with_isotonic(rows[columns], classes)


def validate(paths: RecipePaths, recipe: Recipe) -> None:
    card = read_card(paths.bundle)
    labelled = read_frame(paths.merge / "labels.parquet")
    predictions = _predictions(paths, card.classes, labelled)
    ineligible = labelled.loc[~labelled["case_id"].isin(predictions["case_id"]), ["source", "file"]]
    params = card.recipe.model_dump(mode="json", exclude={"validation"})
    findings = read_document(paths.merge / "findings.json", Findings)
    insights = read_insights(paths.train)
    if findings.sealed:
        predictions, insights = predictions[predictions["split"] == "dev"], insights.of_dev()
    traits, settings = read_frame(paths.merge / "traits.parquet"), recipe.validation
    rows, normals = predictions.merge(traits, on="case_id"), paths.mask / "normals.parquet"
    if adapt := card.recipe.train.adapt:
        predictions["adapted"] = at_site(predictions, adapt)
    summary = Summary(
        recipe=paths.name,
        track=recipe.track,
        classes=card.classes,
        threshold=card.operating_point.threshold,
        ineligible=len(ineligible),
        slices=score_slices(
            *(rows, card.classes, settings.resamples, settings.seed),
            normals=read_frame(normals) if normals.exists() else None,
            by_source=findings.folds_by_source,
        ),
        folds=score_folds(predictions, card.classes),
        params=params | {"validate": settings.model_dump()},
        data={
            "cohort": findings.cohort,
            "training": card.training_data,
            "traits": digest(traits.to_csv()),
            **({"sealed": "yes"} if findings.sealed else {}),
        },
        reduced=shortfalls(params, settings.paper),
        insights=insights,
        units=score_units(rows, card.classes, settings.resamples, settings.seed),
        withheld=withheld(traits),
        versions=card.versions,
        interval="BCa",
    )
    if (predictions["split"] != "dev").any():
        record_scored(paths.scored, digest(params, card.classes))
    write_csv(paths.results / "predictions.csv", predictions)
    write_csv(paths.results / "ineligible.csv", ineligible.assign(reason="no outline"))
    write_json(paths.results / "metrics.json", summary.metrics())
    write_recipe_files(paths.results, summary, Cache(paths.cache))
    write_document(paths.summary, summary)


if __name__ == "__main__":
    run_recipe_stage(validate)
