import csv
import gzip
import struct
import subprocess
import sys

import cv2
import numpy as np
import pytest
from skimage.feature import graycomatrix, graycoprops

from lesionflow.methods.data import Sample, Scan
from lesionflow.methods.descriptors import describe_lesion
from lesionflow.methods.features import _cooccurrence
from lesionflow.methods.features._outline import Outline
from lesionflow.methods.features.handcrafted import FAMILIES, feature_names, handcrafted
from lesionflow.methods.steps import Extractor

Y, X = np.mgrid[:300, :300]
Z = X - 150 + 1j * (Y - 110)
SPECKLE = np.random.default_rng(0).normal(0, 1, Z.shape)


def ellipse(width=60, height=30, degrees=0):
    turned = Z * np.exp(-1j * np.radians(degrees))
    return np.hypot(turned.real / width, turned.imag / height) < 1


def flower(petals):
    return np.abs(Z) < 50 + 12 * np.cos(petals * np.angle(Z))


def picture(mask, lesion=60, behind=120):
    tissue = np.where((Y > 110) & (np.abs(Z.real) < 55), behind, 120)
    return (np.where(mask, lesion, tissue) * (1 + 0.1 * SPECKLE)).clip(0, 255).astype(np.uint8)


def named(mask, image=None, aspect=1.0):
    image = picture(mask) if image is None else image
    return dict(zip(feature_names(), handcrafted(image, mask, aspect), strict=True))


def blob(seed):
    rng, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 400, endpoint=False)
    waves = sum(
        rng.normal(0, 0.2 / n) * np.cos(n * angles + rng.uniform(0, 7)) for n in range(3, 9)
    )
    return (1 + waves) * (np.cos(angles) + 0.6j * np.sin(angles))


def test_the_pool_has_94_distinct_names():
    assert len(set(feature_names())) == len(named(ellipse())) == 94


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_alone_equals_its_columns_of_the_pool(family):
    mask = flower(5)
    step = Extractor.named({"method": "handcrafted", "families": family})
    inputs = step.inputs(Sample(lambda: Scan(picture(mask), mask), {}))
    pool = named(mask)
    assert step.load(b"", "cpu")([inputs]).tolist() == [[pool[n] for n in feature_names([family])]]


@pytest.mark.parametrize(("given", "message"), [(["sgdl"], "sgld"), ([], "at least one")])
def test_wrong_families_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        Extractor.named({"method": "handcrafted", "families": given})


def test_texture_matches_scikit_image():
    mask = flower(3)
    levels = _cooccurrence.quantise(picture(ellipse()), mask)
    found = _cooccurrence.texture(_cooccurrence.matrices(levels))
    ours = dict(zip(_cooccurrence.NAMES, found, strict=True))
    counts = graycomatrix(levels, [1], np.arange(4) * np.pi / 4, 33, symmetric=True)[1:, 1:]
    ours["joint_entr"] *= np.log(2)
    ours["joint_avg"] -= 1
    theirs = {
        "contrast": "contrast",
        "dissimilarity": "dissimilarity",
        "inv_diff_mom": "homogeneity",
        "energy": "ASM",
        "corr": "correlation",
        "joint_avg": "mean",
        "joint_var": "variance",
        "joint_entr": "entropy",
    }
    for name, prop in theirs.items():
        assert ours[name] == pytest.approx(graycoprops(counts, prop).mean(), rel=1e-9), name


def read_nifti(path):
    raw = gzip.decompress(path.read_bytes())
    shape = struct.unpack_from("<3h", raw, 42)[::-1]
    (code,), (offset,) = struct.unpack_from("<h", raw, 70), struct.unpack_from("<f", raw, 108)
    dtype = {2: "u1", 4: "<i2", 8: "<i4", 16: "<f4", 64: "<f8", 512: "<u2"}[code]
    return np.frombuffer(raw, dtype, offset=int(offset)).reshape(shape).astype(int)


def test_texture_matches_the_ibsi_reference(real_data):
    folder = real_data / "ibsi/ibsi_1_digital_phantom/nifti"
    volume = read_nifti(folder / "image/phantom.nii.gz") * read_nifti(folder / "mask/mask.nii.gz")
    found = _cooccurrence.texture(np.vstack([_cooccurrence.matrices(one, 6) for one in volume]))
    lines = (real_data / "ibsi/reference_values/ibsi_1_dig_phantom.csv").read_text().splitlines()
    reference = {tag: value for value, _, tag in csv.reader(lines, delimiter=";")}
    for name, value in zip(_cooccurrence.NAMES, found, strict=True):
        assert float(f"{value:.3g}") == float(reference[f"cm_{name}_2D_avg"]), name


CHANGES = {
    "translation": lambda curve: curve + 31.7 - 12.3j,
    "scale": lambda curve: curve * 7.3,
    "starting point": lambda curve: np.roll(curve, 137),
    "direction": lambda curve: curve[::-1],
    "rotation": lambda curve: curve * np.exp(2.1j),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_fourier_terms_of_a_curve_are_invariant(change):
    for seed in range(10):
        before, after = Outline.of(blob(seed)), Outline.of(change(blob(seed)))
        np.testing.assert_allclose(after.shape_context_terms(), before.shape_context_terms())
        np.testing.assert_allclose(after.distance_terms(), before.distance_terms(), atol=1e-9)


def drawn_terms(curve):
    corners = np.rint(np.c_[curve.real, curve.imag] + 150).astype(np.int32)
    mask = cv2.fillPoly(np.zeros(Z.shape, np.uint8), [corners], 1) > 0
    return handcrafted(picture(mask), mask, families=["shape_context"])


@pytest.mark.parametrize("factor", [0.6, np.exp(0.3j), np.exp(0.8j), np.exp(2j)])
def test_shape_context_of_a_redrawn_mask_changes_far_less_than_between_shapes(factor):
    before, after = (
        np.array([drawn_terms(80 * k * blob(s)) for s in range(12)]) for k in (1, factor)
    )
    between = np.linalg.norm(before - np.roll(before, 1, 0), axis=1)
    assert np.median(np.linalg.norm(after - before, axis=1)) < np.median(between) / 3


def test_moving_a_mask_leaves_its_shape_context_unchanged():
    np.testing.assert_array_equal(drawn_terms(50 * blob(0) + 13 - 21j), drawn_terms(50 * blob(0)))


def test_a_circle_fills_the_outer_ring_evenly():
    histogram = Outline.of(np.exp(2j * np.pi * np.arange(360) / 360)).shape_context()
    assert histogram.shape == (5, 12)
    assert not histogram[1:].any()
    assert np.ptp(histogram[0]) <= 1


@pytest.mark.parametrize("degrees", [0, 30, -60, 90])
def test_an_ellipse_is_its_own_best_ellipse(degrees):
    found = named(ellipse(degrees=degrees))
    assert found["orientation"] == pytest.approx(abs(degrees), abs=1)
    assert found["elliptic_circumference_outline"] == pytest.approx(1, abs=0.015)
    assert found["ellipse_distance_mean"] < 0.01
    assert found["depressions"] == found["lobulations"] == found["lobulation_index"] == 0


@pytest.mark.parametrize("petals", [5, 6, 7])
def test_petals_are_counted(petals):
    found = named(flower(petals))
    assert found["lobulations"] == found["protuberances"] == found["depressions"] == petals
    assert max(range(1, 11), key=lambda n: found[f"distance_magnitude_{n}"]) == petals
    assert found["lobulation_index"] < 0.25


def test_unequal_lobes_raise_the_lobulation_index():
    two_lobes = (np.abs(Z + 25) < 40) | (np.abs(Z - 25) < 20)
    assert named(two_lobes)["lobulation_index"] > 1


def test_contrasts_have_the_sign_of_what_is_drawn():
    mask = ellipse()
    shadowed, enhanced = (named(mask, picture(mask, behind=grey)) for grey in (30, 200))
    for part in ("mass", "dark_side", "bright_side"):
        assert shadowed[f"posterior_contrast_{part}"] < 0 < enhanced[f"posterior_contrast_{part}"]
    assert enhanced["intensity_mean"] < 0 < enhanced["tissue_contrast_surround"]
    assert enhanced["gradient_edge"] > 3 * enhanced["gradient_inside"]
    assert enhanced["histogram_change_hellinger"] > 0.9
    assert named(mask, picture(mask, lesion=120))["histogram_change_hellinger"] < 0.1


def test_tall_pixels_give_the_same_geometry():
    mask = ellipse(degrees=35)
    square, tall = named(mask), named(mask[::2], picture(mask)[::2], aspect=2)
    for name in ("orientation", "depth_to_width", "distance_magnitude_2"):
        assert tall[name] == pytest.approx(square[name], rel=0.03)


def test_absolute_spacing_changes_nothing():
    step, mask = Extractor.named("handcrafted"), flower(5)
    scans = [Scan(picture(mask), mask, spacing) for spacing in (None, (0.07, 0.07))]
    rows = step.load(b"", "cpu")([step.inputs(Sample(lambda s=s: s, {})) for s in scans])
    np.testing.assert_array_equal(*rows)


ODD_MASKS = {
    "one pixel": Z == 0,
    "corner pixel": X + Y == 598,
    "row": Y == 7,
    "column": X == 299,
    "diagonal": X == Y,
    "ring": ellipse() & ~ellipse(59, 29),
    "holed": ellipse() & ~ellipse(20, 10),
    "two far pixels": (X + Y) % 598 == 0,
    "parts": (np.abs(Z - 90) < 20) | (np.abs(Z + 90) < 8),
    "scattered": SPECKLE > 1,
    "on the bottom edge": Y > 280,
    "whole image": X >= 0,
    "one-pixel image": np.ones((1, 1), bool),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mask", ODD_MASKS.values(), ids=ODD_MASKS)
def test_odd_masks_give_finite_features(mask):
    noise = np.random.default_rng(0).integers(0, 256, mask.shape, np.uint8)
    for image in (noise, np.zeros_like(noise), np.full_like(noise, 255)):
        for aspect in (1, 0.3):
            assert np.isfinite(handcrafted(image, mask, aspect)).all()
        assert len(describe_lesion(Scan(image, mask))) == 5


DESCRIBED = [
    (ellipse(), {}, "shape", "oval"),
    (ellipse(40, 40), {}, "shape", "round"),
    (flower(6), {}, "shape", "irregular"),
    (ellipse(), {}, "orientation", "parallel"),
    (ellipse(degrees=70), {}, "orientation", "not parallel"),
    (ellipse(), {}, "margin", "circumscribed"),
    (flower(12), {}, "margin", "not circumscribed"),
    (ellipse(), {"lesion": 5}, "echo_pattern", "anechoic"),
    (ellipse(), {}, "echo_pattern", "hypoechoic"),
    (ellipse(), {"lesion": 120}, "echo_pattern", "isoechoic"),
    (ellipse(), {"lesion": 200}, "echo_pattern", "hyperechoic"),
    (ellipse(), {"lesion": np.where(X % 30 < 10, 160, 60)}, "echo_pattern", "heterogeneous"),
    (ellipse(), {"lesion": (X - 125).clip(0) * 3}, "echo_pattern", "complex cystic and solid"),
    (ellipse(), {}, "posterior_features", "none"),
    (ellipse(), {"behind": 50}, "posterior_features", "shadowing"),
    (ellipse(), {"behind": 220}, "posterior_features", "enhancement"),
    (ellipse(), {"behind": np.where(X < 150, 40, 220)}, "posterior_features", "combined"),
    (Y > 280, {}, "posterior_features", "not assessable"),
]


@pytest.mark.parametrize(("mask", "greys", "descriptor", "expected"), DESCRIBED)
def test_descriptors_name_what_is_drawn(mask, greys, descriptor, expected):
    assert describe_lesion(Scan(picture(mask, **greys), mask))[descriptor] == expected


def test_descriptors_correct_for_tall_pixels_and_need_a_region():
    mask = ellipse()
    assert describe_lesion(Scan(picture(mask), mask, (0.2, 0.1)))["shape"] == "round"
    with pytest.raises(ValueError, match="need a region"):
        describe_lesion(Scan(picture(mask)))


def test_checking_params_imports_no_slow_library():
    modules = "descriptors features.handcrafted masks.classical models.svm selection.cfs"
    code = "".join(f"import lesionflow.methods.{name};" for name in modules.split())
    code += "import sys; print(*{'sklearn', 'scipy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_stray_pixel_of_outline_changes_nothing():
    mask = ellipse(20, 12)
    stray = mask | (X + Y == 0)
    assert named(stray, picture(mask)) == named(mask)
