"""The training loop, and the steps that train networks through it."""

import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import timm
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from lesionflow import UserError, hardware
from lesionflow.evaluation.metrics import dice
from lesionflow.methods.data import Batch, Scan, Training
from lesionflow.methods.features import _openvino
from lesionflow.methods.journal import Journal
from lesionflow.methods.networks import training as loop
from lesionflow.methods.networks.freezing import freeze, split_frozen
from lesionflow.methods.networks.training import Phase, Plan, Rows, train
from lesionflow.methods.networks.transfer import Transfer
from lesionflow.methods.steps import Extractor, MaskMethod, Model, Transform
from small_recipes import TINY
from support import scan

ADAM = partial(torch.optim.Adam, lr=0.05)


@pytest.fixture(autouse=True)
def _one_thread():
    with hardware.libraries_on_one_thread():
        yield


def layers():
    torch.manual_seed(0)
    hidden = nn.Linear(6, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, 32), nn.Dropout(0.3)
    return nn.Sequential(*hidden, nn.Linear(32, 2))


def noise(seed, count=40):
    rng = np.random.default_rng(seed)
    return Rows([rng.normal(size=(count, 6))], rng.integers(2, size=count))


def names(*prefixes):
    return frozenset(f"{prefix}.{kind}" for prefix in prefixes for kind in ("weight", "bias"))


TWO_PHASES = [Phase("head", 3, ADAM, names(5)), Phase("top", 9, ADAM, names(3, 5))]


def same(first, second):
    return all((first[key] == second[key]).all() for key in first)


def test_it_equals_a_plain_loop():
    rows, plain = noise(0), nn.Linear(6, 2)
    ours = nn.Linear(6, 2)
    ours.load_state_dict(plain.state_dict())
    weights = np.linspace(0.5, 1.5, 40)
    train(ours, replace(rows, weights=weights), None, Plan([Phase("n", 5, ADAM)], 40), 0, Journal())
    optimiser = ADAM(plain.parameters())
    for _ in range(5):
        logs = plain(torch.tensor(rows.inputs[0]).float()).log_softmax(1)
        optimiser.zero_grad()
        (-logs[range(40), rows.targets] * torch.tensor(weights)).mean().backward()
        optimiser.step()
    assert torch.allclose(ours.weight, plain.weight, atol=1e-5)


def test_it_stops_early_halves_the_rate_and_keeps_the_best_weights():
    network, watched, journal, made = layers(), noise(1), Journal(), []
    phase = Phase("n", 99, lambda own: made.append(ADAM(own)) or made[0])
    train(network, noise(0), watched, Plan([phase], 8, patience=5, plateau=2), 0, journal)
    curve = journal.curves["n.validation_loss"]
    assert len(curve) == len(journal.curves["n.loss"]) == np.argmin(curve) + 6
    assert made[0].param_groups[0]["lr"] <= 0.05 / 4
    logits = torch.tensor(loop.outputs(network, watched.inputs))
    loss = nn.functional.cross_entropy(logits, torch.tensor(watched.targets))
    assert loss.item() == pytest.approx(min(curve), abs=0.02)


@pytest.mark.parametrize("cut", [0.3, 0.45, 0.7])
def test_an_interrupted_fit_resumes_to_the_same_weights(cut, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    run = partial(train, fitted=noise(0), watched=noise(1), plan=Plan(TWO_PHASES, 8, 8, 2), seed=0)
    clean, store, shares = Journal(), {}, []
    expected = run(layers(), journal=clean)

    def interrupt(share):
        if share > cut:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(layers(), journal=Journal(store.get, store.__setitem__, interrupt))
    resumed = Journal(store.get, store.__setitem__, shares.append)
    assert same(expected, run(layers(), journal=resumed))
    assert resumed.curves == clean.curves
    epochs = [share for share in shares if share > 0.21]  # after the frozen layers' pass
    assert cut - 0.1 < epochs[0] and shares == sorted(shares)
    assert same(expected, run(layers(), journal=Journal(store.get, report=interrupt)))


def test_frozen_layers_run_once_and_do_not_change(monkeypatch):
    network, seen = layers(), []
    before = {key: value.clone().numpy() for key, value in network.state_dict().items()}
    network[0].register_forward_hook(lambda _, given, __: seen.append(len(given[0])))
    after = train(network, noise(0), noise(1, 10), Plan(TWO_PHASES, 8), 0, Journal())
    assert sum(seen) == 50
    assert {key for key in after if (before[key] != after[key]).any()} == names(3, 5)
    monkeypatch.setattr(loop, "split_frozen", lambda whole: (None, whole))
    recomputed = train(layers(), noise(0), noise(1, 10), Plan(TWO_PHASES, 8), 0, Journal())
    assert all(np.allclose(after[key], recomputed[key], atol=1e-3) for key in after)


@pytest.mark.parametrize(
    "name",
    [
        "vgg19",
        "resnet50",
        "densenet201",
        "mobilenetv2_100",
        "efficientnet_b0",
        "vit_tiny_patch16_224",
        "convnext_atto",
    ],
)
def test_the_papers_backbones_take_four_channels_and_split_below_their_top(name):
    sized = {"img_size": 64} if "vit" in name else {}
    with torch.device("meta"):
        backbone = timm.create_model(name, num_classes=0, in_chans=4, **sized)
        network = Transfer(backbone, (4, 64, 64), 3, 0.2, normalise=False)
        freeze(network, network.top(1))
        frozen, rest = split_frozen(network)
        assert rest(frozen(torch.empty(2, 4, 64, 64))).shape == (2, 3)
    assert not any(own.requires_grad for own in frozen.parameters())
    assert sum(own.requires_grad for own in rest.parameters()) == len(network.top(1)) > 2
    assert len(list(frozen.parameters())) > len(list(network.parameters())) / 4


def test_mixed_precision_trains_too(monkeypatch):
    monkeypatch.setattr(_openvino, "precision", lambda: "bf16")
    network, kinds, journal = layers(), set(), Journal()
    network[3].register_forward_hook(lambda _, __, output: kinds.add(output.dtype))
    train(network, noise(0), None, Plan(TWO_PHASES, 8), 0, journal)
    assert kinds == {torch.bfloat16}
    assert journal.curves["top.loss"][-1] < journal.curves["head.loss"][0]


def test_a_loss_that_overflows_is_an_error():
    phase = Phase("n", 9, partial(torch.optim.SGD, lr=1e30))
    with pytest.raises(UserError, match="Lower the learning rate"):
        train(layers(), noise(0), None, Plan([phase], 8), 0, Journal())


def test_jobs_take_the_first_free_lock_and_wait_when_there_is_none(tmp_path):
    locks, taken = [tmp_path / "a", tmp_path / "b"], []

    def third():
        with hardware.first_free(locks) as position:
            taken.append(position)

    with hardware.first_free(locks) as first:
        with hardware.first_free(locks) as second:
            (waiting := threading.Thread(target=third)).start()
            waiting.join(0.6)
            assert not taken
        waiting.join()
    assert (first, second, *taken) == (0, 1, 1)


def phantoms(seeds, labels=None):
    view = Transform.named({"method": "crop", "size": 32, "scale": 1.5}).view
    texture = Extractor.named({"method": "texture-gradient", "view": "image", "levels": 1})
    views = np.stack([view(Scan(*scan(seed, seed % 2))) for seed in seeds])
    features = texture.load(b"", "cpu")([(own,) for own in views])
    labels = np.array(seeds) % 2 if labels is None else labels
    return Training(Batch({"texture": features}, {"image": views}), labels, ("a", "b"))


def network(method, weights, **options):
    own = {
        "wavelet-cnn": {"width": 16, "learning_rate": 0.005},
        "transfer": {"name": TINY, "weights": str(weights), "learning_rate": 0.005},
        "fuzzy-rsnet": {"depth": 4},
    }[method]
    return Model.named({"method": method, "view": "image", "patience": None, **own, **options})


@pytest.mark.parametrize("method", ["wavelet-cnn", "transfer", "fuzzy-rsnet"])
def test_each_network_overfits_a_small_batch(method, tiny_weights):
    rows = phantoms(range(8), np.array([0, 0, 1, 1, 1, 0, 1, 0]))
    step = network(method, tiny_weights, epochs=60 if method == "fuzzy-rsnet" else 150)
    assert (step.scores(step.fit(rows, 0), rows.batch).argmax(1) == rows.labels).all()


@pytest.mark.parametrize("method", ["wavelet-cnn", "transfer", "fuzzy-rsnet"])
def test_each_network_learns_the_phantoms(method, tiny_weights):
    step, unseen = network(method, tiny_weights, epochs=10), phantoms(range(200, 260))
    scores = step.scores(step.fit(phantoms(range(160)), 0), unseen.batch)
    assert roc_auc_score(unseen.labels, scores[:, 1] - scores[:, 0]) > 0.75


def test_the_segmenter_learns_the_phantoms():
    step = MaskMethod.named({"method": "o-segnet", "size": 56, "epochs": 6, "patience": None})
    scans = [scan(seed, seed % 2) for seed in range(40)]
    lessons = [step.lessons(Scan(*pair))[0] for pair in scans[:30]]
    views, outlines = map(np.stack, zip(*lessons, strict=True))
    state = step.fit(Training(Batch({}, {"image": views}), np.ones(30), ()), outlines)
    find = step.search(state, None, simulate=False)
    found = [(find(Scan(pixels)).region(mask.shape, 0), mask) for pixels, mask in scans[30:]]
    assert np.mean([dice(*pair) for pair in found]) > 0.7
