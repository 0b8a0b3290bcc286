"""Robustness, maps, importance and cost, and the sealed study that hides them."""

import contextlib
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from lesionflow.stages.explain import explain
from lesionflow.stages.report import report
from torch import nn

from lesionflow import UserError
from lesionflow.explanations.cost import measure_cost
from lesionflow.explanations.grad_cam import grad_cam, is_convolutional
from lesionflow.explanations.maps import Mapper
from lesionflow.explanations.robustness import speckled
from lesionflow.explanations.subjects import Subjects
from lesionflow.methods.data import Scan
from lesionflow.methods.filters.speckle import Speckle
from lesionflow.study.params import Explain
from lesionflow.study.params_file import load_params
from lesionflow.study.results import current_explanation
from small_recipes import small
from support import new_study, run_stages, write_cases

MAPS = {
    "shape-linear": None,
    "fusion": "patches",
    "deep-stack": "occlusion",
    "wavelet-cnn": "grad-cam",
}


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    root = tmp_path_factory.mktemp("sites")
    return write_cases(root / "away", range(100, 110)), write_cases(root / "home", range(36))


@pytest.fixture(scope="module", params=MAPS)
def explained(request, sites, shared_cache, tiny_weights, tmp_path_factory):
    recipe = request.param
    study = new_study(tmp_path_factory.mktemp("study"), shared_cache, sites[0], home=sites[1])
    run_stages(study, recipe, ["merge.splits.folds=2", *small(recipe, tiny_weights)])
    paths = study.layout.recipe(recipe, ("home", "outside"))
    with contextlib.chdir(study.layout.root):
        explain(paths, Explain(sigmas=[0.8], grid=2))
    return study, paths, current_explanation(paths)


def test_without_noise_the_figures_are_the_studys(explained):
    _, paths, found = explained
    metrics = json.loads((paths.results / "metrics.json").read_text())
    clean, *noisy = (own for own in found.robustness if own.title == "external: outside")
    for name in ("auc", "sensitivity", "specificity"):
        assert clean.metrics[name].value == pytest.approx(metrics["external"]["outside"][name])
    assert [own.noise for own in noisy] == ["gaussian", "rayleigh"]
    for own in noisy:
        change = own.metrics["auc"].value - clean.metrics["auc"].value
        assert own.metrics["change"].value == pytest.approx(change, abs=2e-6)


def test_each_kind_of_model_gets_its_map_and_a_fair_chance(explained):
    _, paths, found = explained
    assert found.map == MAPS[paths.name]
    assert [own.title for own in found.pointing] == ["external: outside", "test"] * bool(found.map)
    subjects = Subjects(paths)
    rows = subjects.rows.query("split == 'external' and label == 'malignant'")
    share = np.mean([own.region.mean() for own in subjects.scans(rows)])
    for game in found.pointing[:1]:
        # deep-stack is shown nothing but the lesion.
        assert game.chance.value == pytest.approx(
            1 if found.map == "occlusion" else share, abs=1e-6
        )


def test_the_gallery_has_the_errors_and_the_report_no_file_name(explained):
    study, paths, _ = explained
    wrong = study.predictions(paths.name).query("split != 'dev' and label != predicted")
    gallery = (paths.results / "explanations/gallery.html").read_text()
    assert gallery.count("<img") == len(wrong)
    assert all(file in gallery for file in wrong["file"])
    if paths.name == "fusion":
        report(study.layout, load_params(study.layout.params))
        page = study.layout.report.read_text()
        assert ("Peak in the outline" in page, "secret" in page) == (True, False)


def test_importance_and_cost(explained):
    study, paths, found = explained
    assert max(found.blocks.values()) > 0
    assert len(found.features) == (0 if paths.name == "wavelet-cnn" else 12)
    cost = measure_cost(study.model(paths.name), Subjects(paths))
    assert (cost.frozen_parameters > 0) == (paths.name in ("fusion", "deep-stack"))
    if paths.name == "wavelet-cnn":
        from lesionflow.methods.networks.wavelet_cnn import WaveletCnn

        assert cost.fitted_parameters == sum(
            p.numel() for p in WaveletCnn(1, 2, width=8).parameters()
        )


@pytest.mark.parametrize("explained", ["wavelet-cnn"], indirect=True)
def test_occlusion_finds_the_only_place_that_counts(explained, monkeypatch):
    study, paths, _ = explained
    model, pixels = study.model(paths.name), np.zeros((60, 90), np.uint8)
    pixels[42:48, 12:24] = 200
    mapper = Mapper(model, Scan(pixels), 6, occlusion=True)
    monkeypatch.setattr(
        model, "logits", lambda scans: np.array([[0, scans[0].pixels[45, 20] * 1.0]])
    )
    outline = np.zeros(pixels.shape, bool)
    outline[40:50, 15:30] = True
    assert mapper.point(Scan(pixels), outline) == (True, 1 / 36)
    assert not mapper.point(Scan(pixels), outline[::-1])[0]


def test_grad_cam_is_the_class_activation_map_under_an_average_and_a_linear_layer():
    torch.manual_seed(0)
    features = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Conv2d(4, 5, 3), nn.ReLU(inplace=True)
    )
    network = nn.Sequential(features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(5, 3))
    image = np.random.default_rng(0).normal(size=(1, 1, 12, 14)).astype(np.float32)
    weights = network[-1].weight[-1] - network[-1].weight.mean(0)
    expected = torch.einsum("c,chw->hw", weights, features(torch.tensor(image))[0]).relu() / 80
    assert expected.max() > 0
    assert grad_cam(network, [image]) == pytest.approx(expected.detach().numpy(), abs=1e-7)
    assert not is_convolutional(nn.ModuleList([network, nn.MultiheadAttention(4, 1)]))


@pytest.mark.parametrize("model", ["gaussian", "rayleigh"])
def test_speckle_keeps_its_strength_on_a_large_image_and_differs_between_images(model):
    flat, noise = Scan(np.full((896, 896), 100, np.uint8)), Speckle(method="speckle", model=model)
    pixels = speckled(flat, noise).pixels
    shrunk = pixels.reshape(224, 4, 224, 4).mean((1, 3))
    assert (shrunk.mean(), shrunk.std()) == pytest.approx((100, 10), abs=0.2)
    other = speckled(replace(flat, pixels=flat.pixels + 1), noise).pixels
    assert abs(np.corrcoef(pixels.ravel(), other.ravel())[0, 1]) < 0.02


def test_a_sealed_study_shows_only_dev_anywhere(sites, tmp_path):
    study = new_study(tmp_path, None, sites[0], home=sites[1])
    opened = run_stages(study, "shape-linear", ["merge.splits.folds=2"])
    opened.to_csv(tmp_path / "earlier.csv")
    study.layout.scored.unlink()
    sealed = run_stages(study, "shape-linear", ["merge.sealed=true"])
    dev = opened.query("split == 'dev'").reset_index(drop=True)
    pd.testing.assert_frame_equal(sealed, dev, check_dtype=False)
    metrics = json.loads((study.layout.results / "shape-linear/metrics.json").read_text())
    assert (metrics["sealed"], {"test", "external"} & set(metrics)) == (True, set())
    assert not study.layout.scored.exists()
    assert [
        own.split for own in study.compare("shape-linear", tmp_path / "earlier.csv").slices
    ] == ["dev"]
    report(study.layout, load_params(study.layout.params))
    page = study.layout.report.read_text()
    assert ("is sealed" in page, "external: outside" in page) == (True, False)
    with pytest.raises(UserError, match="only `lesionflow run --final`"):
        study.run(set={"merge.sealed": False})
