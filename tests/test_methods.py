import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from skimage import draw, measure
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from lesionflow import UserError
from lesionflow.methods import steps
from lesionflow.methods.chain import apply_chain, fit_chain
from lesionflow.methods.data import Batch, Scan, Training
from lesionflow.methods.features._region import CONTRAST
from lesionflow.methods.features.shape_contrast import SHAPE, shape_contrast
from support import scan

CLASSES = ("benign", "malignant")


def training(labels, views=None, **blocks):
    return Training(Batch(blocks, views or {}), np.array(labels), CLASSES)


def test_shape_features_agree_with_scikit_image():
    pixels, mask = np.full((300, 400), 180, np.uint8), np.zeros((300, 400), bool)
    mask[draw.ellipse(120, 200, 40, 80)] = mask[draw.disk((160, 200), 25)] = True
    pixels[mask] = 40
    (region,) = measure.regionprops(mask.astype(int))
    found = dict(zip(SHAPE + CONTRAST, shape_contrast(pixels, mask), strict=True))
    assert found["solidity"] == pytest.approx(region.solidity, abs=0.02)
    assert found["extent"] == pytest.approx(region.extent, abs=0.02)
    ratio = region.axis_minor_length / region.axis_major_length
    assert found["roundness"] == pytest.approx(ratio, abs=0.02)
    assert found["surround"] == pytest.approx(140 / pixels.std(), rel=0.03)
    squeezed = shape_contrast(pixels[::2].copy(), mask[::2].copy(), aspect=2)
    assert squeezed[: len(SHAPE)] == pytest.approx([found[name] for name in SHAPE], abs=0.06)


@pytest.mark.parametrize(
    "where",
    [np.s_[5, 5], np.s_[:, 7], np.s_[-1, :], np.s_[:, :], np.s_[::37, ::41], np.s_[:9, -9:]],
)
def test_odd_masks_give_finite_features(where):
    mask = np.zeros((112, 112), bool)
    mask[where] = True
    assert np.isfinite(shape_contrast(scan(0)[0], mask)).all()


def test_a_flip_mirrors_the_crop():
    original, crop = Scan(*scan(0)), steps.Transform.named("crop")
    flipped = steps.Augmentation.named("flip").make([original], ())
    assert (crop.apply(flipped) == crop.apply(original)[..., ::-1]).all()


def test_selectors_equal_scikit_learns():
    rng = np.random.default_rng(0)
    block = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 20)) * rng.uniform(1, 50, 20)
    chain = [steps.Selector.named(name) for name in ("standardise", "pca")]
    state = fit_chain(chain, training([0, 1] * 20, x=block[:40]))
    scaler = StandardScaler().fit(block[:40])
    expected = PCA(0.95).fit(scaler.transform(block[:40])).transform(scaler.transform(block[40:]))
    assert np.allclose(apply_chain(chain, state, {"x": block[40:]})["x"], expected, atol=1e-4)


def test_smote_balances_within_the_minority_and_names_a_class_too_small():
    rng, smote = np.random.default_rng(0), steps.Resampler.named("smote")
    labels = np.array([0] * 20 + [1] * 7)
    first, second = (rng.random((27, width)) + 10 * labels[:, None] for width in (3, 1))
    grown = smote.resample(training(labels, a=first, b=second), 0)
    assert np.bincount(grown.labels).tolist() == [20, 20]
    assert np.allclose(grown.batch.blocks["b"][:27], second)
    assert (grown.batch.joined()[27:] >= 10).all()
    with pytest.raises(UserError, match="leaves 3 of 'malignant'"):
        smote.resample(training(labels[:23], a=first[:23]), 0)


@pytest.mark.parametrize("carrier", ["pixels", "features"])
def test_the_tiny_network_learns_from_either_input(carrier):
    rng, labels = np.random.default_rng(0), np.arange(240) % 2
    pixels, features = rng.uniform(50, 150, (240, 1, 16, 16)), rng.normal(size=(240, 3))
    if carrier == "pixels":
        pixels[labels == 1, :, ::2] += 60
    else:
        features[:, 0] += 4 * labels
    batch, model = (
        Batch({"x": features}, {"v": pixels}),
        {"method": "tiny-net", "view": "v"},
    )
    model = steps.Model.named(model)
    state = model.fit(Training(batch.take(np.arange(160)), labels[:160], CLASSES), 0)
    logits = model.scores(state, batch.take(np.arange(160, 240)))
    assert roc_auc_score(labels[160:], logits[:, 1] - logits[:, 0]) > 0.95


DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_convnext"])
def test_a_backbone_from_a_local_file_equals_timm(name, device, tmp_path):
    torch.manual_seed(0)
    network = timm.create_model(name).eval()
    safetensors.torch.save_file(network.state_dict(), tmp_path / "w.safetensors")
    step = steps.Extractor.named(
        {"method": "backbone", "name": name, "views": ["v"], "weights": f"{tmp_path}/w.safetensors"}
    )
    images = np.random.default_rng(0).integers(256, size=(3, 1, 160, 160), dtype=np.uint8)
    extract = step.load(step.asset((images[0],)), device)
    found = extract([(image,) for image in images])
    mean, std = (torch.tensor(network.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    with torch.no_grad():
        maps = network.forward_features((torch.tensor(images) / 255 - mean) / std)
        expected = network.forward_head(maps, pre_logits=True)
    pooled = torch.tensor(found[:, : expected.shape[1]])
    assert torch.cosine_similarity(pooled, expected).min() > 0.995
    assert (extract([(images[2],)]) == found[2]).all()


@pytest.mark.parametrize(
    ("name", "message"),
    [("test_resnett", "timm has no model"), ("test_resnet", "Could not load the weights")],
)
def test_missing_weights_are_explained(name, message, tmp_path):
    (tmp_path / "w.pth").write_text("not weights")
    step = {"method": "backbone", "name": name, "views": ["v"], "weights": f"{tmp_path}/w.pth"}
    with pytest.raises(UserError, match=message):
        steps.Extractor.named(step).asset((np.zeros((1, 32, 32)),))
