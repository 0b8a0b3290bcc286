"""Finding the lesion, and what `predict` says when it finds none or does not know the image."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
import skimage.data
from lesionflow.flows.predicting import predict_and_show
from PIL import Image
from sklearn.linear_model import Ridge

from lesionflow import UserError
from lesionflow.evaluation.metrics import dice
from lesionflow.inference.requests import gather
from lesionflow.methods import familiarity
from lesionflow.methods.data import Batch, Scan, Training
from lesionflow.methods.familiarity import appearance, fit_familiarity, is_familiar
from lesionflow.methods.masks import _scanners
from lesionflow.methods.masks.zoom_net import strongest
from lesionflow.methods.sharing import Shared
from lesionflow.methods.steps import MaskMethod, Selector, Transform
from small_recipes import small
from support import encoded, new_study, read, run_stages, save, scan, write_cases

RECIPE = "fusion-auto"


def normal(seed):
    """The tissue at the left edge of five phantoms, where no lesion reaches."""
    strips = [scan(1000 + 5 * seed + n)[0][:, :22] for n in range(5)]
    return np.hstack(strips)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = write_cases(tmp_path_factory.mktemp("home"), range(50))
    for seed in range(32):
        save(folder / f"normal/n{seed}.png", normal(seed))
    return folder


@pytest.fixture(scope="module")
def study(home, shared_cache, tiny_weights, tmp_path_factory):
    study = new_study(tmp_path_factory.mktemp("study"), shared_cache, home=home)
    sets = [*small(RECIPE, tiny_weights), "mask.epochs=8", "mask.size=64", "merge.splits.folds=3"]
    run_stages(study, RECIPE, sets)
    return study


def test_it_outlines_lesions_and_leaves_normal_images_alone(study):
    metrics = json.loads((study.layout.results / RECIPE / "metrics.json").read_text())
    assert metrics["test"]["all"]["dice"] > 0.6
    assert metrics["dev"]["all"]["normals"] + metrics["test"]["all"]["normals"] == 32
    assert metrics["dev"]["all"]["false_outlines"] < 0.4


def test_no_lesion_is_never_called_benign(study):
    model = study.model()
    answers = [model.predict(encoded(normal(seed))) for seed in range(100, 112)]
    unfound = [one for one in answers if not one.lesion_found]
    assert len(unfound) >= 8
    for one in unfound:
        alarmed = one.probabilities["malignant"] >= model.threshold
        assert (one.predicted, one.outline) == ("malignant" if alarmed else "no lesion found", None)
    assert "no lesion found" in {one.predicted for one in unfound}


def test_the_outline_and_heatmap_lie_on_the_lesion_in_the_files_own_pixels(study):
    model, margins, overlaps, hits = study.model(), ((40, 8), (25, 60)), [], []
    for seed in range(201, 213, 2):
        pixels, mask = (np.pad(own, margins) for own in scan(seed, True))
        answer = model.predict(encoded(pixels), pictures=True)
        drawn = cv2.fillPoly(np.zeros_like(pixels), [*map(np.int32, answer.outline)], 1)
        assert (drawn == answer.pictures.outline).all()
        overlaps.append(dice(answer.pictures.outline, mask))
        hits.append(mask.flat[answer.pictures.heatmap.argmax()])
    assert min(np.mean(overlaps), np.mean(hits)) > 0.6


def test_predict_writes_pictures_that_no_earlier_answer_outlives(study, tmp_path, capsys):
    def predict(out):
        given = [tmp_path / "in"]
        predict_and_show(study.model(), gather(given, []), given, out, as_json=True)
        return json.loads(capsys.readouterr().out)

    for folder, seed in (("a", 201), ("b", 203)):
        save(tmp_path / "in" / folder / "scan.png", scan(seed, True)[0])
    first, second = predict(tmp_path / "out")
    assert first["outline_file"] != second["outline_file"]
    assert dice(np.asarray(Image.open(first["outline_file"])) > 0, scan(201, True)[1]) > 0.5
    assert Image.open(second["heatmap_file"]).size == (112, 112)
    save(tmp_path / "in/a/scan.png", skimage.data.camera())
    assert predict(tmp_path / "out")[0]["predicted"] == "unlike the training data"
    assert not list((tmp_path / "out/a").iterdir())
    with pytest.raises(UserError, match="lies inside"):
        predict(tmp_path / "in/out")


@pytest.mark.parametrize(
    "pixels",
    [np.zeros((90, 120), np.uint8), np.full((90, 120), 90, np.uint8), skimage.data.astronaut()],
    ids=["black", "grey", "photograph"],
)
def test_what_is_no_scan_gets_no_confident_answer(study, pixels):
    answer = study.model().predict(encoded(pixels))
    assert answer.predicted == "unlike the training data"
    assert answer.probabilities == {"benign": 0.5, "malignant": 0.5}


def test_another_hospital_is_familiar_and_another_modality_is_not(real_data):
    def images(name):
        return [one.scan.pixels for one in read(real_data / name)[1].values() if one.scan]

    state = fit_familiarity(np.stack([*map(appearance, images("busi")[::4])]))
    assert np.mean([is_familiar(state, own) for own in images("breast-lesions-usg")]) > 0.98
    assert not any(is_familiar(state, own) for own in images("mias-sample"))


def test_without_outlines_whole_images_still_train(home, shared_cache, tiny_weights, tmp_path):
    bare = shutil.copytree(home, tmp_path / "bare", ignore=shutil.ignore_patterns("*_mask.png"))
    study = new_study(tmp_path / "study", shared_cache, home=bare)
    predictions = run_stages(study, RECIPE, small(RECIPE, tiny_weights))
    assert len(predictions) == 50
    assert "detected" not in predictions
    row = predictions.query("split == 'test'").iloc[0]
    answer = study.model().predict(bare / row["file"])
    assert (answer.predicted, answer.lesion_found) == (row["predicted"], None)
    assert answer.probabilities["malignant"] == pytest.approx(row["p_malignant"], abs=1e-6)


def test_three_classes_use_the_segmenter_and_score_normal_images(study, home, tmp_path):
    twin = new_study(tmp_path, study.layout.cache.resolve(), home=home)
    shutil.copyfile(study.layout.params, twin.layout.params)
    predictions = run_stages(twin, RECIPE, ["merge.task=three-class"])
    assert (predictions.query("label == 'normal'")["predicted"] == "normal").mean() > 0.7
    before = study.predictions(RECIPE)[["file", "dice"]]
    pd.testing.assert_frame_equal(predictions.merge(before[["file"]])[["file", "dice"]], before)


def test_the_strongest_part_is_kept_without_holes():
    logits = np.full((20, 20), -5.0)
    logits[1:9, 1:19], logits[11:18, 3:10], logits[14, 6] = 0.5, 4, -1
    expected = np.zeros((20, 20), bool)
    expected[11:18, 3:10] = True
    assert ((strongest(logits) > 0) == expected).all()
    assert ((strongest(logits - 50) > 0) == expected).all()


def test_the_confidence_needed_lets_through_the_stated_share_of_normal_images():
    step, normals = MaskMethod.named("zoom-net"), np.random.default_rng(0).normal(size=200)
    assert 0.11 <= (normals > step.least_confidence(normals)).mean() <= 0.12
    assert step.least_confidence(normals[:5]) == 0


@pytest.mark.parametrize("reframe", [_scanners.from_afar, _scanners.close_up])
def test_a_variants_outline_moves_with_its_pixels(reframe):
    mask = scan(3)[1]
    for seed in range(20):
        variant = reframe(Scan(mask * np.uint8(200), mask), np.random.default_rng(seed))
        assert variant.region.sum() >= mask.sum()
        assert (variant.region == (variant.pixels > 0)).all()


@pytest.mark.parametrize("step", ["crop", "whole", {"method": "whole", "pad": True}])
def test_a_views_outline_channel_lies_on_its_pixels(step):
    mask = np.pad(scan(3)[1], ((0, 0), (70, 5)))
    step = Transform.named(step).model_copy(update={"outline": True})
    pixels, outline = step.view(Scan(mask * np.uint8(255), mask)) > 127
    assert dice(pixels, outline) > 0.93


def test_patch_scores_are_scikit_learns_weighted_ridge():
    random, labels = np.random.default_rng(0), np.arange(70) % 2
    tokens, shares = random.normal(3, 2, (70, 4, 4, 6)), random.random((70, 4, 4, 1))
    block = np.concatenate([tokens, shares], -1).astype(np.float32)
    step = Selector.named({"method": "pool-patches", "ridge": 5, "top": 2})
    state = step.fit(Training(Batch({"view": block}, {}), labels, ("benign", "malignant")))
    weights = 16 * (1 + 100 * shares / shares.sum((1, 2), keepdims=True)).ravel()
    flat = tokens.reshape(-1, 6)
    flat = flat / np.sqrt(np.diag(np.cov(flat.T, aweights=weights, ddof=0)))
    oracle = Ridge(5 * 70).fit(flat, (shares * labels[:, None, None, None]).ravel(), weights)
    scores = oracle.predict(flat).reshape(70, 16)
    assert np.allclose(
        step.patch_maps(state, {"view": block})["view"].ravel(), scores.ravel(), 0, 1e-4
    )
    reduced = step.apply(state, {"view": block})
    assert np.allclose(reduced["view-peak"][:, 0], np.sort(scores)[:, -2:].mean(1), 0, 1e-4)
    inside = (tokens * shares).sum((1, 2)) / shares.sum((1, 2))
    assert np.allclose(reduced["view-pools"][:, :6], inside, 0, 1e-3)


def test_folds_that_share_their_sums_fit_what_they_would_alone():
    random, labels, lots = np.random.default_rng(0), np.arange(60) % 2, np.arange(60) % 5 - 1
    block = np.concatenate([random.normal(3, 2, (60, 4, 4, 6)), random.random((60, 4, 4, 1))], -1)
    block[:8, ..., -1] = 1  # lesions that were not found
    whole = Training(Batch({"view": block.astype(np.float32)}, {}), labels, ("benign", "malignant"))
    step, shared = Selector.named("pool-patches"), Shared()
    for fold in range(4):
        rows = np.flatnonzero((lots != fold) & (np.arange(60) != 5 * fold))
        alone = step.fit(whole.take(rows))
        together = step.fit(replace(whole.take(rows), lots=lots[rows], shared=shared))
        assert all(np.allclose(together[key], alone[key], atol=1e-6) for key in alone)
    # A lost lesion's patches have no say.
    block[1, ..., :-1] += 5
    moved = step.fit(replace(whole, batch=Batch({"view": block.astype(np.float32)}, {})))
    assert np.allclose(moved["view/slopes"], step.fit(whole)["view/slopes"], atol=1e-6)


def test_textures_quantiles_are_numpys():
    for count in (1, 2, 1001):
        values = np.random.default_rng(count).random(count, np.float32)
        assert np.allclose(familiarity._quantiles(values), np.quantile(values, (0.25, 0.6, 0.9)))
