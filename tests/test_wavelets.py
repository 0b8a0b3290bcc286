import copy

import numpy as np
import pytest
import pywt
import torch
from pydantic import ValidationError
from scipy import stats
from skimage import restoration
from torch import nn

from lesionflow.methods.networks import wavelet_cnn
from lesionflow.methods.networks._convolution import convolve
from lesionflow.methods.networks.wavelet_cnn import WaveletCnn
from lesionflow.methods.networks.wavelet_pool import WaveletPool
from lesionflow.methods.steps import Filter
from lesionflow.methods.wavelets.denoising import block_noise, denoise, mad_noise

DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.mps.is_available()


def scene(shape, sigma=0):
    rows, columns = np.indices(shape)
    clean = 110 + 30 * np.sin(columns / 15) + 40 * (rows > shape[0] / 2)
    return clean + np.random.default_rng(0).normal(0, sigma, shape)


def step(method, **params):
    return Filter.named({"method": method, **params})


@pytest.mark.parametrize(
    ("model", "skew"), [("gaussian", 0), ("rayleigh", stats.rayleigh.stats(moments="s"))]
)
def test_speckle_multiplies_by_noise_with_the_stated_moments(model, skew):
    view = np.full((2, 300, 301), 30, np.float32)
    view[1] = 100
    noisy = step("speckle", sigma=0.2, model=model).apply(view)
    assert noisy.dtype == np.float32
    for noise in (noisy / view - 1).reshape(2, -1):
        assert (noise.mean(), noise.std()) == pytest.approx((0, 0.2), abs=0.003)
        assert stats.skew(noise) == pytest.approx(skew, abs=0.04)


def test_speckle_follows_the_seed_and_the_view():
    view, speckle = scene((20, 21))[None].astype(np.float32), step("speckle")
    noisy = speckle.apply(view)
    assert speckle.simulated
    assert (speckle.apply(view.copy()) == noisy).all()
    assert (step("speckle", seed=1).apply(view) != noisy).mean() > 0.99
    assert not np.allclose(speckle.apply(view / 2) * 2, noisy, atol=1)
    assert (step("speckle", sigma=0).apply(view) == view).all()
    wild = step("speckle", sigma=1).apply(view)
    assert (wild.min(), wild.max()) == (0, 255)


@pytest.mark.parametrize("shape", [(64, 64), (63, 50), (45, 47)])
@pytest.mark.parametrize(
    ("wavelet", "levels", "threshold"), [("sym2", 2, "soft"), ("sym4", 1, "hard")]
)
def test_denoising_equals_the_papers_steps_on_pywavelets(shape, wavelet, levels, threshold):
    image = scene(shape, 10)
    low, *details = pywt.wavedec2(image, wavelet, level=levels)
    sigma = np.median(np.abs(details[-1][2])) / stats.norm.ppf(0.75)
    details = [
        [pywt.threshold(band, sigma * np.sqrt(2 * np.log(band.size)), threshold) for band in level]
        for level in details
    ]
    expected = pywt.waverec2([low, *details], wavelet)[: shape[0], : shape[1]]
    own = step("denoise", wavelet=wavelet, levels=levels, threshold=threshold)
    assert np.allclose(own.apply(image[None].astype(np.float32)), expected, atol=1e-3)
    assert mad_noise(image, "db2") == pytest.approx(restoration.estimate_sigma(image))


@pytest.mark.parametrize("estimate", [mad_noise, block_noise])
@pytest.mark.parametrize("sigma", [3, 20])
@pytest.mark.parametrize("background", [None, 0, 255])
def test_known_noise_is_found_whatever_the_background(estimate, sigma, background):
    image = scene((255, 256), sigma)
    if background is not None:
        image[:, 90:] = background
    assert estimate(image) == pytest.approx(sigma, rel=0.05)


@pytest.mark.parametrize("estimate", ["mad", "blocks"])
def test_a_mostly_black_view_is_denoised_and_a_clean_one_is_kept(estimate):
    own, clean, noisy = step("denoise", estimate=estimate), scene((96, 97)), scene((96, 97), 10)
    clean[:, 32:] = noisy[:, 32:] = 0
    square = np.pad(np.full((30, 31), 200), 33)
    found = own.apply(np.stack([noisy, square, 0 * square]).astype(np.float32))
    assert (found[0] - clean).std() < 0.85 * (noisy - clean).std()
    assert (found[0] - clean)[:, :24].std() < 5
    assert not found[0, :, 48:].any()
    assert (found[1] == square).all()
    assert not found[2].any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: step("denoise", wavelet="symm4"), ValidationError, "Did you mean 'sym4'"),
        (lambda: WaveletPool("bior2.2"), ValueError, "not an orthogonal wavelet"),
        (lambda: WaveletPool()(torch.ones(4, 4)), ValueError, r"shape \(4, 4\)"),
        (lambda: WaveletCnn(1, 2, pooling="averge"), ValueError, "Did you mean 'average'"),
        (lambda: WaveletCnn(1, 2, blocks=5), ValueError, "3 or 4"),
        (lambda: denoise(np.ones((1, 20, 20))), ValueError, "height by width"),
        (lambda: denoise(np.ones((20, 20)), estimate="sad"), ValueError, "blocks, mad"),
        (lambda: block_noise(np.ones((15, 40))), ValueError, "16 pixels"),
    ],
)
def test_mistakes_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("wavelet", ["haar", "sym2", "sym4", "sym6", "coif1"])
def test_pooling_equals_the_periodized_ll_band(wavelet, device):
    for shape in [(16, 16), (15, 22), (7, 9), (2, 3), (1, 1)]:
        maps = np.random.default_rng(0).normal(size=(2, 3, *shape)).astype(np.float32)
        expected = torch.tensor(pywt.dwt2(maps, wavelet, "periodization")[0])
        for layout in (torch.contiguous_format, torch.channels_last):
            found = WaveletPool(wavelet)(torch.tensor(maps).to(device, memory_format=layout))
            torch.testing.assert_close(found.cpu(), expected)


def test_pooling_passes_gradients_and_follows_autocast():
    pool, maps = WaveletPool("sym4"), torch.rand(1, 2, 5, 6)
    with torch.inference_mode():
        expected = pool(maps)
    assert torch.autograd.gradcheck(pool, maps.double().requires_grad_())
    with torch.autocast("cpu", torch.bfloat16):
        found = pool(maps)
    torch.testing.assert_close(found, expected.bfloat16(), atol=0.05, rtol=0.02)


@pytest.mark.parametrize("shape", [(2, 8, 8, 12), (2, 9, 7, 5), (1, 8, 1, 2), (2, 3, 5, 6)])
def test_the_fast_convolution_equals_torchs(shape):
    torch.manual_seed(0)
    inputs = [torch.randn(size, requires_grad=True) for size in (shape, (5, shape[1], 3, 3))]
    found, expected = convolve(*inputs), torch.conv2d(*inputs, padding=1)
    slope = torch.randn_like(expected)
    torch.testing.assert_close(
        [found, *torch.autograd.grad(found, inputs, slope)],
        [expected, *torch.autograd.grad(expected, inputs, slope)],
        atol=1e-4,
        rtol=0,
    )


def plainly(network, pooling):
    """The paper's layers one after another, on the weights of `network`."""
    usual = {"max": nn.MaxPool2d(2, ceil_mode=True), "average": nn.AvgPool2d(2, ceil_mode=True)}
    pool = usual.get(pooling) or WaveletPool(pooling)
    layers = [
        layer
        for block in network.blocks
        for layer in (block.convolution, block.norm, nn.ReLU(), pool)
    ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), network.head)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    ("pooling", "blocks", "shape"),
    [
        ("sym2", 3, (3, 1, 32, 32)),
        ("sym6", 4, (2, 3, 21, 18)),
        ("average", 3, (2, 1, 19, 22)),
        ("max", 3, (2, 1, 19, 22)),
    ],
)
def test_the_network_equals_plain_layers(pooling, blocks, shape, compiled, monkeypatch):
    monkeypatch.setattr(wavelet_cnn, "COMPILED_THREADS", torch.get_num_threads() * compiled)
    torch.manual_seed(0)
    ours = WaveletCnn(shape[1], 3, blocks=blocks, pooling=pooling, width=8)
    for weights in ours.parameters():
        if weights.ndim == 1:
            nn.init.normal_(weights, 0.3, 0.5)
    plain = plainly(copy.deepcopy(ours).double(), pooling)
    pixels = (255 * torch.rand(shape)).requires_grad_()

    def outcome(network, inputs):
        torch.manual_seed(1)
        logits = network(inputs)
        gradients = torch.autograd.grad(logits.square().mean(), [pixels, *network.parameters()])
        return [logits, 255 * gradients[0], *gradients[1:], *network.buffers()]

    for training in (True, True, False):
        found = outcome(ours.train(training), pixels)
        expected = outcome(plain.train(training), pixels.double() / 255)
        for first, second in zip(found, expected, strict=True):
            assert (first - second).abs().max() < 1e-4 * max(second.abs().max(), 1)


def test_the_default_network_has_the_texts_size_and_he_weights_and_reloads():
    torch.manual_seed(0)
    network, fresh, pixels = WaveletCnn(1, 2), WaveletCnn(1, 2), 255 * torch.rand(2, 1, 16, 16)
    assert sum(weights.numel() for weights in network.parameters()) == 109_890
    weight = network.blocks[2].convolution.weight.detach()
    assert weight.std() == pytest.approx((2 / weight[0].numel()) ** 0.5, rel=0.02)
    network(pixels)
    fresh.load_state_dict(network.state_dict())
    assert torch.equal(fresh.eval()(pixels), network.eval()(pixels))
