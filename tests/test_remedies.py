"""What may help at another site: normalising, adapting, several sources, and calibrating."""

import shutil

import numpy as np
import pytest
import torch
from scipy.linalg import fractional_matrix_power
from scipy.special import expit
from skimage.exposure import match_histograms, rescale_intensity

from lesionflow import UserError, load_model
from lesionflow.evaluation.calibration import OperatingPoint
from lesionflow.evaluation.recalibration import recalibrate
from lesionflow.evaluation.summary import Summary
from lesionflow.explanations.subjects import Subjects
from lesionflow.inference.rescoring import rescored
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.networks.training import norm_statistics
from lesionflow.methods.steps import Adaptation, Filter, Resampler
from lesionflow.reporting.methods_text import recipe_methods
from lesionflow.study.calibrating import calibrate
from lesionflow.study.params_file import load_params
from lesionflow.study.storage import read_document
from small_recipes import small
from support import new_study, run_stages, save, scan, write_cases

VIEW = scan(0)[0][None].astype(np.float32)


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    root = tmp_path_factory.mktemp("sites")
    for first, name in ((0, "home"), (100, "away"), (200, "third")):
        write_cases(root / name, range(first, first + 24))
    return root


def summary(study, recipe):
    return read_document(study.layout.recipe(recipe).summary, Summary)


def test_normalise_is_scikit_images_stretch_and_keeps_a_flat_image_finite():
    step = Filter.named("normalise")
    expected = rescale_intensity(VIEW, tuple(np.percentile(VIEW, [1, 99])), (0, 255))
    assert np.allclose(step.apply(0.5 * VIEW + 20), expected, atol=1e-3)
    assert not step.apply(np.full((1, 8, 8), 7, np.float32)).any()


def test_matching_is_scikit_images_and_cancels_gamma():
    step = Filter.named({"method": "match-histogram", "levels": [10, 50, 250]})
    reference = np.interp(np.linspace(0, 1, VIEW.size), [0, 0.5, 1], [10, 50, 250])
    expected = match_histograms(VIEW, reference.reshape(VIEW.shape))
    assert np.allclose(step.apply(VIEW**0.5), expected, atol=0.1)


def test_coral_is_the_papers_whitening_and_recolouring():
    class Echo:
        def scorer(self, state):
            return lambda batch: batch.blocks["x"]

    random = np.random.default_rng(0)
    home, site = (random.normal(size=(n, 5)) @ random.normal(size=(5, 5)) + n for n in (80, 60))
    step, batches = Adaptation.named("coral"), [Batch({"x": own}, {}) for own in (home, site)]
    moved = step.scorer(Echo(), {}, step.fit(Echo(), {}, *batches))(batches[1])
    colour, whiten = (
        fractional_matrix_power(np.corrcoef(own.T) + np.eye(5), power)
        for own, power in ((home, 0.5), (site, -0.5))
    )
    standard = (site - site.mean(0)) / site.std(0)
    assert np.allclose(moved, standard @ whiten @ colour * home.std(0) + home.mean(0), atol=1e-4)


def test_batch_norm_takes_the_sites_mean_and_variance():
    images = np.random.default_rng(0).normal(9, 3, (128, 2, 8, 8)).astype(np.float32)
    network = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.BatchNorm2d(2)).eval()
    found = norm_statistics(network, [images])
    assert np.allclose(found["1.running_mean"], images.mean((0, 2, 3)), atol=1e-4)
    assert np.allclose(found["1.running_var"], images.var((0, 2, 3)), rtol=0.01)


@pytest.mark.parametrize(
    ("recipe", "adapt"), [("shape-linear", "coral"), ("finetune", "batch-norm")]
)
def test_adapting_changes_only_its_site_uses_no_label_and_is_marked(
    sites, recipe, adapt, shared_cache, tiny_weights, tmp_path
):
    study = new_study(tmp_path, shared_cache, sites / "away", home=sites / "home")
    study.add(sites / "third", external=True)
    before = run_stages(study, recipe, [*small(recipe, tiny_weights), "merge.splits.folds=2"])
    assert summary(study, recipe).kind in ("outlined", "automatic")
    with pytest.raises(UserError, match="site must name an external source"):
        run_stages(study, recipe, [f"train.adapt={adapt}"])
    after = run_stages(study, recipe, [f"train.adapt={adapt}", "train.adapt.site=outside"])
    moved = before["p_benign"] != after["p_benign"]
    assert moved.tolist() == after["adapted"].tolist() == (after["source"] == "outside").tolist()
    assert summary(study, recipe).kind.endswith(", adapted")
    row = after.query("adapted").iloc[0]
    image = sites / "away" / row["file"]
    answer = study.model().predict(image, image.with_stem(f"{image.stem}_mask"))
    assert answer.probabilities["benign"] == pytest.approx(row["p_benign"], abs=1e-5)
    subjects = Subjects(study.layout.recipe(recipe, ("home", "outside", "third")))
    for _, rows in subjects.slices(None):  # as the gate and `explain` score them again
        again = rescored(study.model(), subjects.packs, rows, "").probabilities[:, 0]
        assert np.allclose(again, rows["p_benign"], atol=1e-5)
    assert "but the adaptation" in recipe_methods(summary(study, recipe))
    save(
        study.layout.overrides,
        f"source,file,action,label\noutside,{row['file']},relabel,malignant\n",
    )
    assert run_stages(study, recipe)["p_benign"].equals(after["p_benign"])


def test_each_source_is_left_out_in_turn(sites, tmp_path):
    study = new_study(tmp_path, home=sites / "home")
    with pytest.raises(UserError, match="two training sources"):
        run_stages(study, "shape-linear", ["merge.splits.by_source=true"])
    for name in ("away", "third"):
        study.add(sites / name)
    dev = run_stages(study, "shape-linear", ["train.resample=source-weights"]).query(
        "split == 'dev'"
    )
    assert len(dev.groupby(["source", "fold"])) == dev["fold"].nunique() == 3
    titles = [one.title for one in summary(study, "shape-linear").shown()]
    assert titles[1:4] == ["left out: away", "left out: home", "left out: third"]


def test_source_weights_even_out_every_class_of_every_source():
    labels, sources = np.array([0, 0, 0, 1, 0, 1, 1]), np.array([0, 0, 0, 0, 1, 1, 1])
    training = Training(Batch({}, {}), labels, ("a", "b"), sources=sources)
    weights = Resampler.named("source-weights").resample(training, 0).weights
    assert np.allclose(np.bincount(2 * sources + labels, weights), 7 / 4)


def test_recalibrating_recovers_a_shift_and_finds_no_gain_where_there_is_none():
    random, old = np.random.default_rng(0), OperatingPoint(slope=1, offsets=(0, 0), threshold=0.3)
    logits, groups = np.c_[np.zeros(600), random.normal(0, 2, 600)], np.arange(600) // 2
    for shift in (-1.5, 0):
        labels = (random.random(600) < expit(logits[:, 1] + shift)).astype(int)
        point, gains = recalibrate(old, logits, labels, groups, 0.9)
        assert np.diff(point.offsets)[0] == pytest.approx(shift, abs=0.3)
        assert (gains["brier"].change.high < 0) == bool(shift)
        assert gains["sensitivity"].after.value == pytest.approx(0.9, abs=0.03)


def test_calibrate_writes_a_new_bundle_from_cases_that_the_model_never_saw(sites, tmp_path):
    study = new_study(tmp_path / "study", home=sites / "home")
    run_stages(study, "shape-linear")
    local = write_cases(shutil.copytree(sites / "away", tmp_path / "local"), [0])
    (local / "benign/secret0100_mask.png").unlink()
    layout, model = study.layout, study.model()
    done = calibrate(layout, load_params(layout.params), model, local)
    assert done.cases == {"benign": 11, "malignant": 12}
    assert done.left_out == {
        "benign/secret0000.png": "its group duplicates a training source's image",
        "benign/secret0100.png": "no outline",
    }
    new = load_model(done.bundle)
    assert (study.model().threshold, new.threshold) == done.thresholds
    images = sorted(local.glob("malignant/secret????.png"))
    calls = [new.predict(own, own.with_stem(f"{own.stem}_mask")).predicted for own in images]
    assert calls.count("malignant") == 11
    with pytest.raises(
        UserError, match=r"'benign' has 0 usable ones\. 24 left out: its group dupl"
    ):
        calibrate(layout, load_params(layout.params), model, sites / "home")


def test_calibrate_passes_over_a_rule_on_an_external_sources_column(sites, tmp_path):
    study = new_study(tmp_path / "study", home=sites / "home")
    rows = (f"secret{n:04},{'BM'[n % 2]},{n - 190}" for n in range(200, 224))
    table = save(tmp_path / "t.csv", "\n".join(["file,label,age", *rows]))
    study.add(sites / "third", table=table, external=True)
    run_stages(study, "shape-linear", ["merge.exclude=[{column: age, below: 12, reason: child}]"])
    done = calibrate(study.layout, load_params(study.layout.params), study.model(), sites / "away")
    assert done.cases == {"benign": 12, "malignant": 12}
