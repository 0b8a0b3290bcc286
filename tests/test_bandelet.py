"""The bandelet transform, its picture, and the filters built on it."""

import doctest
import importlib.util
import itertools
from pathlib import Path

import numpy as np
import pytest
import pywt
from scipy.signal.windows import tukey

from lesionflow.datasets.phantoms import Scanner, phantom
from lesionflow.errors import UserError
from lesionflow.methods.steps import Filter
from lesionflow.methods.wavelets import bandelet
from lesionflow.methods.wavelets.bandelet import bandelet_transform, bandeletise
from lesionflow.methods.wavelets.quadtree_picture import quadtree_picture

spec = importlib.util.spec_from_file_location(
    "bandelet_benchmark", Path(__file__).parents[1] / "benchmarks" / "bandelet.py"
)
benchmark = importlib.util.module_from_spec(spec)
spec.loader.exec_module(benchmark)

T = 30
BIT = 3 / 28 * T**2


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape).astype(float)


def edge(size, slope=0.4):
    y, x = np.indices((size, size)) - size / 2
    return 200.0 * (y > slope * x)


def speckled(size):
    return phantom(np.random.default_rng(1), Scanner(size, 1.3, 50, 0), malignant=True)[0]


def details(bandelets):
    return np.concatenate([band.coefficients.ravel() for band in bandelets.bands()])


def price(values):
    return np.where(np.abs(values) > T, 7 * BIT, np.square(values)).sum()


def filtered(view, method, **params):
    return Filter.named({"method": method, **params}).apply(view[None].astype(np.float32))


IMAGES = {
    "speckle": speckled(128),
    "edge": edge(128),
    "constant": np.full((64, 64), 77.0),
    "black": np.zeros((64, 64)),
    "blocks": np.kron(noise(13, 13) // 128 * 30, np.ones((5, 5)))[:64, :64],
    "noise": noise(64, 128),
}
AWKWARD = {
    "odd": noise(37, 51),
    "row": noise(1, 40),
    "pixel": np.array([[9]]),
    "strided": noise(80, 80).T[::2],
}
OPTIONS = [
    {},
    {"wavelet": "haar", "levels": 1, "smallest": 2, "largest": 8},
    {"wavelet": "sym4", "line_wavelet": "db2", "smallest": 8, "largest": 8},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("name", IMAGES | AWKWARD)
def test_it_inverts_exactly_and_preserves_energy(name, options):
    image = (IMAGES | AWKWARD)[name]
    before = image.copy()
    found = bandelet_transform(image, T, **options)
    assert found.inverse().shape == image.shape
    np.testing.assert_allclose(found.inverse(), image, rtol=0, atol=1e-8)
    energy = np.square(found.approximation).sum() + np.square(details(found)).sum()
    assert energy == pytest.approx(np.square(image, dtype=float).sum(), rel=1e-10)
    np.testing.assert_array_equal(image, before)


def test_the_error_of_thresholding_is_the_energy_dropped():
    image = IMAGES["speckle"]
    found = bandelet_transform(image, T)
    for given, level in ((None, T), (55, 55)):
        dropped = details(found)[np.abs(details(found)) <= level]
        error = found.thresholded(given).inverse() - image
        assert np.square(error).sum() == pytest.approx(np.square(dropped).sum())


def leaf_cost(square):
    """Written without the tables and matrices that the transform and the reference use."""
    side, costs = len(square), [price(square)]
    for step in range(2 * side):
        turn = np.exp(-1j * np.pi * step / (2 * side))
        places = {(y, x): complex(x, y) * turn for y, x in np.ndindex(side, side)}
        order = sorted(places, key=lambda at: (round(places[at].imag, 6), places[at].real))
        line = np.concatenate(pywt.wavedec([square[at] for at in order], "haar"))
        costs.append(price(line) + np.log2(2 * side) * BIT)
    return min(costs) + BIT


def every_tree(square, smallest):
    costs = [leaf_cost(square)]
    if len(square) > smallest:
        quarters = [part for half in np.vsplit(square, 2) for part in np.hsplit(half, 2)]
        choices = itertools.product(*(every_tree(part, smallest) for part in quarters))
        costs += [sum(choice) + BIT for choice in choices]
    return costs


def ridges(seed):
    """One, four or sixteen ridges, so that the best tree has leaves of any size."""
    rng = np.random.default_rng(seed)

    def draw(side):
        if side > 4 and rng.random() < 0.7:
            return np.block([[draw(side // 2) for _ in range(2)] for _ in range(2)])
        y, x = np.indices((side, side)) - side / 2
        angle = rng.uniform(0, np.pi)
        return rng.normal(0, 70) * (np.abs(y * np.cos(angle) - x * np.sin(angle)) < side / 4)

    return draw(16) + rng.normal(0, 4, (16, 16))


def test_the_quadtree_is_the_cheapest_of_all_trees():
    sides = set()
    for seed, (smallest, trees) in enumerate([(4, 17)] * 10 + [(2, 83_522)] * 2):
        square = ridges(seed)
        costs, found = every_tree(square, smallest), bandeletise(square, T, smallest=smallest)
        assert len(costs) == trees
        leaves = found.squares()
        naming = sum(np.log2(2 * leaf.side) for leaf in leaves if leaf.angle is not None)
        splits = (len(leaves) - 1) / 3
        spent = price(found.coefficients) + BIT * (len(leaves) + naming + splits)
        assert spent == pytest.approx(min(costs))
        assert found.cost == pytest.approx(min(costs))
        sides |= {leaf.side for leaf in leaves}
    assert sides == {2, 4, 8, 16}


@pytest.mark.parametrize("slope", [0.4, -0.7, 2.3])
def test_a_slanted_edge_is_sparser_than_in_wavelets(slope):
    # Faded out, or the periodic boundary would add straight edges that flatter the result.
    fade = tukey(256, 0.4)
    image = edge(256, slope) * np.outer(fade, fade)
    levels = pywt.wavedec2(image, "db2", "periodization", level=2)[1:]
    plain = np.concatenate([band.ravel() for level in levels for band in level])
    ours = details(bandelet_transform(image, T))
    kept = np.count_nonzero(np.abs(ours) > T)
    assert kept < 0.9 * np.count_nonzero(np.abs(plain) > T)
    ours_lost, plain_lost = (np.sort(np.square(own))[:-kept].sum() for own in (ours, plain))
    assert ours_lost < 0.7 * plain_lost


@pytest.mark.parametrize("degrees", [0, 22.5, 45, 90, 135])
def test_the_direction_runs_along_a_ridge(degrees):
    y, x = np.indices((16, 16)) - 7.5
    angle = np.radians(degrees)
    ridge = 100.0 * (np.abs(y * np.cos(angle) - x * np.sin(angle)) < 2)
    (square,) = bandeletise(ridge, T, smallest=16).squares()
    assert square.angle == pytest.approx(angle)


def test_a_flat_image_has_only_large_squares_without_direction():
    for band in bandelet_transform(IMAGES["constant"]).thresholded().bands():
        assert {(square.side, square.angle) for square in band.squares()} == {(16, None)}
        assert not band.coefficients.any()


@pytest.mark.parametrize("wavelet", ["haar", "db2"])
@pytest.mark.parametrize("name", IMAGES)
def test_it_equals_the_numpy_reference(name, wavelet):
    # Whole numbers under Haar give tied costs, and coefficients exactly at the threshold.
    image = IMAGES[name].astype(float)
    ours = bandelet_transform(image, T, wavelet=wavelet).bands()
    for band, expected in zip(ours, benchmark.reference_transform(image, T, wavelet), strict=True):
        assert benchmark.same(band, expected)


def test_it_equals_the_reference_with_a_longer_line_wavelet():
    band = np.block([[ridges(0), ridges(1)], [ridges(2), ridges(3)]])
    ours = bandeletise(band, T, smallest=2, largest=32, line_wavelet="db2")
    assert benchmark.same(ours, benchmark.reference_band(band, T, 2, 32, "db2"))
    assert not benchmark.same(ours, benchmark.reference_band(band, T, 2, 32, "haar"))


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((3, 8, 8)), {}, "height by width"),
        (np.zeros((0, 8)), {}, "height by width"),
        (np.zeros((8, 8), complex), {}, "real values"),
        (np.full((8, 8), np.nan), {}, "finite"),
        (np.zeros((8, 8)), {"threshold": 0}, "positive"),
        (np.zeros((8, 8)), {"levels": 0}, "levels must be 1 to 4"),
        (np.zeros((8, 8)), {"levels": 30}, "levels must be 1 to 4"),
        (np.zeros((8, 8)), {"smallest": 3}, "found 3 and 16"),
        (np.zeros((8, 8)), {"smallest": 32}, "in order"),
        (np.zeros((8, 8)), {"wavelet": "bior2.2"}, "orthogonal"),
        (np.zeros((8, 8)), {"line_wavelet": "dmey"}, "orthogonal"),
    ],
)
def test_bad_input_is_refused(image, options, message):
    with pytest.raises(UserError, match=message):
        bandelet_transform(image, **options)


def test_the_example_in_the_docstring_runs():
    result = doctest.testmod(bandelet)
    assert result.attempted and not result.failed


def test_the_picture_draws_each_square_and_direction():
    image = IMAGES["edge"]
    found = bandelet_transform(image)
    for axes, band in zip(quadtree_picture(image, found).axes, found.details[-1], strict=True):
        outlines, strokes = (own.get_segments() for own in axes.collections)
        assert sum(np.ptp(outline, axis=0).prod() for outline in outlines) == image.size
        drawn = [np.arctan2(*(end - start)[::-1]) for start, end in strokes]
        assert drawn == pytest.approx([s.angle for s in band.squares() if s.angle is not None])
    with pytest.raises(UserError, match="level must be 1 to 2"):
        quadtree_picture(image, found, level=3)


@pytest.mark.parametrize("method", ["bandelet", "wavelet-bands"])
class TestBothFilters:
    @pytest.mark.parametrize(
        ("shape", "size"), [((512, 512), 224), ((512, 512), 112), ((75, 131), 37), ((3, 3), 16)]
    )
    def test_a_flat_view_keeps_its_grey_and_has_no_details(self, method, shape, size):
        channels = filtered(np.full(shape, 90), method, size=size)
        assert (channels.shape, channels.dtype) == ((4, size, size), np.float32)
        np.testing.assert_allclose(channels[0], 90, atol=1e-3)
        np.testing.assert_allclose(channels[1:], 0, atol=1e-3)

    @pytest.mark.parametrize("size", [56, 64])
    def test_details_lie_on_the_edges_in_their_own_channels(self, method, size):
        view = np.zeros((256, 256))
        view[66:190, 98:158] = 255
        grey, horizontal, vertical, _ = np.abs(filtered(view, method, size=size))
        assert grey.max() == pytest.approx(255)
        for profile, edges in (
            (horizontal[:, size // 2], (66, 190)),
            (vertical[size // 2], (98, 158)),
        ):
            places = np.flatnonzero(profile > 10)[:, None]
            distances = np.abs(places - np.array(edges) * size / 256)
            assert distances.min(axis=0).max() <= 2 and distances.min(axis=1).max() <= 2

    def test_several_channels_are_refused(self, method):
        with pytest.raises(UserError, match=rf"'{method}' takes a view with one channel.*\(4, 9"):
            Filter.named(method).apply(np.zeros((4, 9, 9), np.float32))


def test_the_filters_return_the_bands_of_the_coarsest_level():
    view = IMAGES["speckle"]
    approximation, plain, _ = pywt.wavedec2(view.astype(float), "db2", "periodization", level=2)
    kept = [band.inverse() for band in bandelet_transform(view, T).thresholded().details[0]]
    for params, expected in (
        ({"method": "wavelet-bands"}, plain),
        ({"method": "wavelet-bands", "threshold": T}, pywt.threshold(plain, T, "hard")),
        ({"method": "bandelet"}, kept),
    ):
        channels = filtered(view, size=32, **params)
        np.testing.assert_allclose(4 * channels, [approximation, *expected], atol=1e-3)


def test_the_filter_refuses_squares_out_of_order():
    with pytest.raises(ValueError, match="smallest cannot exceed largest"):
        Filter.named({"method": "bandelet", "smallest": 16, "largest": 8})
