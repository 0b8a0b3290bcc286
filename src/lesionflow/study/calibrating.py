"""Fitting a trained model's probabilities and threshold to a new site, as a new bundle."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from lesionflow import hardware, progress
from lesionflow.arrays import Floats
from lesionflow.cohort.assembly import assemble
from lesionflow.cohort.columns import has_column
from lesionflow.cohort.ledger import Ledger
from lesionflow.cohort.settings import Splits
from lesionflow.digests import digest
from lesionflow.errors import UserError, counted
from lesionflow.evaluation.recalibration import FOLDS, Gain, recalibrate
from lesionflow.inference.bundle import Bundle, Card
from lesionflow.inference.predictions import UNFAMILIAR
from lesionflow.inference.predictor import Predictor
from lesionflow.methods.data import Scan
from lesionflow.schema import checked_name
from lesionflow.study.adding import default_name, describe_source
from lesionflow.study.cache import Cache
from lesionflow.study.ingested import Ingested
from lesionflow.study.ingesting import ingest_source
from lesionflow.study.layout import Layout
from lesionflow.study.packs import Packs
from lesionflow.study.params import Params
from lesionflow.study.samples import scan_of

_LOCAL = "~local"  # no source can have this name
_ROWS_AT_ONCE = 16


class Calibration(BaseModel, frozen=True):
    recipe: str
    track: str
    site: str
    bundle: Path
    cases: dict[str, int]
    """The images used, by class."""
    left_out: dict[str, str]
    """Each other file, with the reason."""
    thresholds: tuple[float | None, float | None]
    """Before and after."""
    gains: dict[str, Gain]


def _local_rows(layout: Layout, params: Params, local: Ingested) -> pd.DataFrame:
    """Grouped and screened as an external source is, so no copy of a training image is kept."""
    names = [name for name, source in params.sources.items() if not source.external]
    if missing := [name for name in names if not (layout.ingest / name).is_dir()]:
        raise UserError(f"The source '{missing[0]}' is not ingested. Run the study, or `dvc pull`.")
    sources = {name: Ingested.read(layout.ingest / name) for name in names} | {_LOCAL: local}
    tables = [own.manifest for own in sources.values()]
    rules = [r for r in params.merge.exclude if any(has_column(own, r.column) for own in tables)]
    settings = params.merge.model_copy(update={"splits": Splits(), "exclude": rules})
    rows = assemble(sources, settings, Ledger(), None, Cache(layout.cache)).rows
    return rows[rows["source"] == _LOCAL]


def _scored(predictor: Predictor, rows: pd.DataFrame, packs: Packs) -> dict[int, Floats]:
    """The logits of each row that is like the training data, by its index."""

    def seen(row: Any) -> tuple[int, Scan | None]:
        scan = scan_of(packs, row.image, row.outline, row.row_mm, row.column_mm)
        return row.Index, predictor.as_seen(scan)

    every = progress.track(hardware.in_threads(seen, rows.itertuples()), len(rows), "Scoring")
    scans: Iterator[tuple[int, Scan]] = ((index, scan) for index, scan in every if scan)
    logits: dict[int, Floats] = {}
    while some := dict(islice(scans, _ROWS_AT_ONCE)):
        logits |= zip(some, predictor.logits(list(some.values())), strict=True)
    return logits


def _check_enough(rows: pd.DataFrame, classes: tuple[str, ...]) -> None:
    reasons = Counter(reason.partition(":")[0] for reason in rows["reason"] if reason)
    for name in classes:
        if (count := rows.query("reason == '' and label == @name")["group"].nunique()) < FOLDS:
            lost = "".join(f" {n:,} left out: {reason}." for reason, n in reasons.most_common())
            raise UserError(
                f"Calibrating needs {FOLDS} patients or more of each class, but '{name}' has "
                f"{counted(count, 'usable one')}.{lost} Add labelled cases."
            )


def _write(original: Bundle, card: Card, home: Path) -> Path:
    """Named by its content, so that it replaces no other, and appears whole or not at all."""
    folder = home / f"{card.calibrated_for}-{digest(card.model_dump_json())[:8]}"
    shutil.rmtree(folder, ignore_errors=True)
    original.copy_to(folder, card)
    return folder


def calibrate(
    layout: Layout,
    params: Params,
    predictor: Predictor,
    path: Path,
    *,
    name: str | None = None,
    table: Path | None = None,
    **options: Any,
) -> Calibration:
    """PATH is read as `add` reads it, and is neither written to nor added to the study."""
    card, classes = predictor.bundle.card, predictor.classes
    if classes != params.merge.classes():
        raise UserError(f"'{card.name}' was trained for another task. Run it again first.")
    try:
        site = checked_name(name or default_name(path))
    except ValueError as error:
        raise UserError(f"--name: {error}") from error
    source, table = describe_source(path, table, options | {"external": True})
    with tempfile.TemporaryDirectory() as scratch:
        ingest_source(path, source, table, Path(scratch))
        local = Ingested.read(Path(scratch))
        rows = _local_rows(layout, params, local).copy()

        def leave_out(which: Any, reason: str) -> None:
            rows.loc[which & (rows["reason"] == ""), "reason"] = reason

        leave_out(~rows["in_task"], "its label is not in the task")
        leave_out(predictor.outlined & (rows["outline"] == ""), "no outline")
        _check_enough(rows, classes)
        logits = _scored(predictor, rows.query("reason == ''"), Packs([local.pixels]))
    leave_out(~rows.index.isin(logits), UNFAMILIAR)
    _check_enough(rows, classes)
    used = rows.loc[list(logits)]
    point, gains = recalibrate(
        card.operating_point,
        np.array(list(logits.values())),
        used["label"].map(classes.index).to_numpy(int),
        pd.factorize(used["group"])[0],
        card.recipe.train.sensitivity,
    )
    new = card.model_copy(update={"operating_point": point, "calibrated_for": site})
    return Calibration(
        recipe=card.name,
        track=card.recipe.track,
        site=site,
        bundle=_write(predictor.bundle, new, layout.recipe(card.name).results / "calibrated"),
        cases={name: int((used["label"] == name).sum()) for name in classes},
        left_out=dict(rows.query("reason != ''")[["file", "reason"]].to_numpy().tolist()),
        thresholds=(card.operating_point.threshold, point.threshold),
        gains=gains,
    )
