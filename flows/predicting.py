"""The `predict` command's work, and its result as text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from .. import progress
from ..errors import UserError
from ..inference.picture_files import PictureFolder
from ..inference.predictions import UNFAMILIAR, Prediction, Request
from ..inference.predictor import Predictor
from .printing import show, show_json, show_table


def _remarks(one: Prediction) -> Iterator[str]:
    if one.predicted == UNFAMILIAR:
        yield "not scored. It may be of another modality, blank, or no scan at all."
    if one.lesion_found is False:
        yield "no lesion was found, which does not rule one out. The whole image was scored."
    if one.descriptors:
        yield ", ".join(f"{key.replace('_', ' ')} {word}" for key, word in one.descriptors.items())


def _show(found: Sequence[Prediction], predictor: Predictor) -> None:
    rows = [("File", "Predicted", *(f"p({name})" for name in predictor.classes))]
    for one in found:
        shares = (
            "" if one.predicted == UNFAMILIAR else f"{p:.3f}" for p in one.probabilities.values()
        )
        rows.append((one.file, one.predicted, *shares))
    show_table(rows)
    for one in found:
        for remark in _remarks(one):
            show(f"{one.file}: {remark}")
    card, rule = predictor.bundle.card, "the most probable class is the decision"
    if predictor.threshold is not None:
        rule = f"{predictor.classes[-1]} from a probability of {predictor.threshold:.3f}"
    adapted = ", adapted to an external source" if card.recipe.train.adapt else ""
    calibrated = f", calibrated for {card.calibrated_for}" if card.calibrated_for else ""
    show(f"Model {predictor.name}{adapted}{calibrated}: {rule}. For research only.")


def predict_and_show(
    predictor: Predictor,
    requests: Sequence[Request],
    given: Sequence[Path],
    out: Path | None,
    *,
    as_json: bool,
) -> None:
    folder = out and PictureFolder(out, given, outlined=predictor.outlined)
    found, records, faults = [], [], []
    answers = predictor.predict_many(requests, pictures=bool(out))
    for answer in progress.track(answers, len(requests), "Predicting"):
        if isinstance(answer, UserError):
            faults.append(str(answer))
            continue
        files = folder.write(answer.file, answer.pictures) if folder else {}
        records.append(answer.as_json() | files)
        found.append(replace(answer, pictures=None))
    if found and as_json:
        show_json(records)
    elif found:
        _show(found, predictor)
    if out and found:
        drawn = [
            kind for kind in ("outline", "heatmap") if any(f"{kind}_file" in r for r in records)
        ]
        progress.note(f"Wrote {' and '.join(f'{k}s' for k in drawn) or 'no pictures'} to {out}.")
    if faults:
        raise UserError("\n".join(faults))
