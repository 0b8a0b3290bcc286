"""The three networks of fuzzy-rsnet."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from lesionflow.datasets.phantoms import Scanner, phantom
from lesionflow.methods.networks.o_segnet import GuidedAttention, OSegNet, cell_means
from lesionflow.methods.networks.residual import Block, Residual
from lesionflow.methods.networks.shufflenet import ShuffleNet, shuffle


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(before)


def held_out_logits(network, inputs, truth, loss, steps):
    """Trains on all but the last 32 rows with the paper's optimiser, and scores those."""
    optimiser = torch.optim.Adam(network.parameters(), 0.01, (0.99, 0.999), 1e-4)
    for rows in torch.randint(len(inputs) - 32, (steps, 16)):
        optimiser.zero_grad()
        loss(network(inputs[rows]), truth[rows]).backward()
        optimiser.step()
    return network.eval()(inputs[-32:])


def test_o_segnet_learns_to_outline_phantoms():
    rng = np.random.default_rng(0)
    pairs = [phantom(rng, Scanner(48, 0.8, 50, 0), malignant=False) for _ in range(96)]
    images, masks = (torch.tensor(np.stack(part)).float() for part in zip(*pairs, strict=True))
    loss = functional.binary_cross_entropy_with_logits
    found = held_out_logits(OSegNet(1), images[:, None], masks, loss, 50) > 0
    assert 2 * (found * masks[-32:]).sum() / (found.sum() + masks[-32:].sum()) > 0.7


def test_the_residual_network_learns_the_direction_of_stripes():
    labels = torch.arange(128) % 2
    stripes = 30 * torch.sin(torch.arange(32.0) / 2 + 7 * torch.rand(128, 1, 1, 1)).repeat(
        1, 1, 32, 1
    )
    images = 128 + torch.where(labels[:, None, None, None] > 0, stripes, stripes.mT)
    images += 20 * torch.randn_like(images)
    network = Residual(1, 2, widths=(8, 16, 32, 64, 64))
    logits = held_out_logits(network, images, labels, functional.cross_entropy, 50)
    assert (logits.argmax(1) == labels[-32:]).float().mean() > 0.9


def test_shufflenet_learns_from_a_few_values_of_a_long_vector():
    labels, vectors = torch.arange(400) % 2, 0.5 * torch.randn(400, 500)
    vectors[:, 100:110] += labels[:, None] - 0.5
    logits = held_out_logits(ShuffleNet(500, 2), vectors, labels, functional.cross_entropy, 80)
    assert (logits.argmax(1) == labels[-32:]).float().mean() > 0.9


NETWORKS = {
    "o-segnet": (lambda: OSegNet(2), (2, 32, 32), (32, 32)),
    "o-segnet, odd size": (lambda: OSegNet(1, width=4), (1, 45, 70), (45, 70)),
    "residual": (lambda: Residual(1, 3, widths=(8, 16, 32, 64, 64)), (1, 32, 32), (3,)),
    "shufflenet": (lambda: ShuffleNet(7, 3), (7,), (3,)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_batch_of_one_trains_and_no_prediction_depends_on_its_batch(name):
    build, given, expected = NETWORKS[name]
    network, inputs = build(), 255 * torch.rand(3, *given)
    logits = network(inputs[:1])
    logits.sum().backward()
    assert logits.shape == (1, *expected)
    assert all(weight.grad.isfinite().all() for weight in network.parameters())
    network.eval()
    assert torch.allclose(network(inputs)[:1], network(inputs[:1]), atol=1e-4)


@pytest.mark.parametrize("cells", range(1, 9))
def test_cell_means_are_adaptive_pooling(cells):
    features = torch.rand(1, 3, 11)
    expected = functional.adaptive_avg_pool2d(features, cells).flatten()
    assert torch.allclose(cell_means(3, 11, cells) @ features.flatten(), expected)


def test_guided_attention_is_scaled_dot_product_attention():
    block, features, guide = (
        GuidedAttention(8, 4, 1),
        torch.randn(2, 8, 3, 5),
        torch.randn(2, 4, 3, 5),
    )
    tokens = block.merge(torch.cat([features, guide], 1)).flatten(2).mT
    attended = functional.scaled_dot_product_attention(
        block.query(tokens), block.key(tokens), block.value(tokens)
    )
    found = block(features, guide).flatten(2).mT
    assert torch.allclose(found, tokens + block.gain * attended, atol=1e-6)


def test_shuffle_matches_torch():
    features = torch.rand(2, 12, 2, 2)
    assert torch.equal(shuffle(features, 4), functional.channel_shuffle(features, 4))


@pytest.mark.parametrize(("depth", "embedded"), [(2, 64), (4, 256), (6, 256), (8, 256)])
def test_depth_counts_layers_with_weights(depth, embedded):
    network = Residual(1, 2, depth=depth)
    assert 1 + sum(isinstance(part, Block | torch.nn.Linear) for part in network.modules()) == depth
    assert network.embed(torch.zeros(2, 1, 32, 32)).shape[1] == network.embedded == embedded


@pytest.mark.parametrize(
    "build",
    [
        lambda: OSegNet(1, width=3),
        lambda: Residual(1, 2, depth=9),
        lambda: ShuffleNet(5, 2, stem=6),
    ],
)
def test_impossible_shapes_are_refused(build):
    with pytest.raises(ValueError, match="but found"):
        build()
