"""The fuzzy layer and the texture features of fuzzy-rsnet, against independent oracles."""

import itertools

import numpy as np
import pytest
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops, hog, local_binary_pattern

from lesionflow.errors import UserError
from lesionflow.methods import fuzzy
from lesionflow.methods.data import Sample
from lesionflow.methods.features import _phog, _wlbp
from lesionflow.methods.features.texture_gradient import haralick
from lesionflow.methods.steps import Extractor


def problem(rows=300, columns=6, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    features = rng.normal(size=(rows, columns))
    features[:, -classes:] += 3 * np.eye(classes)[labels]
    return features, labels


def grade(training, values, term):
    return np.interp(values, np.quantile(training, [0.1, 0.5, 0.9]), np.eye(3)[term])


def firing(training, rows, columns, terms):
    (a, b), (i, j) = columns, terms
    return grade(training[:, a], rows[:, a], i) * grade(training[:, b], rows[:, b], j)


def test_rules_follow_ishibuchi():
    features, labels = problem()
    weights = np.random.default_rng(1).uniform(0.2, 3, len(labels))
    state = fuzzy.fit_rules(features, labels, 3, weights=weights, per_class=5)
    assert set(state["label"]) == {0, 1, 2}
    assert np.bincount(state["label"]).max() <= 5
    for k, (columns, terms) in enumerate(zip(state["columns"], state["terms"], strict=True)):
        beta = np.bincount(labels, weights * firing(features, features, columns, terms))
        *others, most = np.sort(beta)
        assert state["label"][k] == beta.argmax()
        assert state["certainty"][k] == pytest.approx((most - np.mean(others)) / beta.sum())
        assert state["support"][k] == pytest.approx(most / weights[labels == beta.argmax()].sum())


def test_the_strongest_rule_wins():
    (features, labels), (rows, truth) = problem(), problem(seed=1)
    state = fuzzy.fit_rules(features, labels, 3)
    rules = zip(state["columns"], state["terms"], strict=True)
    strengths = np.column_stack([firing(features, rows, *rule) for rule in rules])
    strengths *= state["certainty"]
    found, fired = fuzzy.infer(state, rows), strengths.max(1) > 0
    for label in range(3):
        assert np.allclose(found.evidence[:, label], strengths[:, state["label"] == label].max(1))
    assert (found.rules == np.where(fired, strengths.argmax(1), -1)).all()
    assert (found.labels[fired] == state["label"][found.rules[fired]]).all()
    assert (found.labels == truth).mean() > 0.9


def test_a_pair_finds_what_neither_feature_shows_alone():
    features = np.random.default_rng(0).uniform(-1, 1, (600, 5))
    labels = (features[:, 1] * features[:, 3] > 0).astype(int)
    state = fuzzy.fit_rules(features, labels, 2, per_class=2)
    assert {
        rule.split(" (")[0] for rule in fuzzy.rules_in_words(state, "abcde", ["no", "yes"])
    } == {
        "IF b is Low AND d is Low THEN yes",
        "IF b is High AND d is High THEN yes",
        "IF b is Low AND d is High THEN no",
        "IF b is High AND d is Low THEN no",
    }


def test_screening_finds_the_few_useful_columns():
    state = fuzzy.fit_rules(*problem(columns=400), 3, columns=3)
    assert set(state["columns"].ravel()) == {397, 398, 399}


def test_pruning_drops_a_rule_that_repeats_another():
    features, labels = problem(columns=2, classes=2)
    state = fuzzy.fit_rules(np.hstack([features, features]), labels, 2, per_class=50)
    rules = [
        frozenset(zip(columns % 2, terms, strict=True))
        for columns, terms in zip(state["columns"], state["terms"], strict=True)
    ]
    assert 2 <= len(rules) == len(set(rules))


def test_a_mostly_empty_column_still_has_a_high():
    column = np.r_[np.zeros(97), 1, 2, 4][:, None]
    grades = fuzzy.memberships(fuzzy.fit_knots(column), np.array([[-1.0], [0], [2], [9]]))
    assert grades[:, 0].tolist() == [[0, 1, 0], [0, 1, 0], [0, 0.5, 0.5], [0, 0, 1]]


def test_a_row_that_fires_no_rule_gets_the_commonest_class():
    labels = np.repeat([0, 1, 1], 30)
    features = np.repeat([[-1.0, -1], [0, 0], [1, 1]], 30, axis=0)
    found = fuzzy.infer(fuzzy.fit_rules(features, labels, 2), np.array([[-1.0, 1], [-1, -1]]))
    assert found.evidence.tolist() == [[0, 0], [1, 0]]
    assert (found.rules[0], *found.labels) == (-1, 1, 0)


DEGENERATE = {
    "constant columns": (np.ones((20, 4)), np.arange(20) % 2),
    "no columns": (np.ones((20, 0)), np.arange(20) % 2),
    "one column": (np.arange(20.0)[:, None], np.arange(20) % 2),
    "one row": (np.ones((1, 4)), np.array([1])),
    "one class": (problem()[0], np.ones(300, int)),
    "a class with no rows": problem(classes=2),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_training_gives_finite_results(case):
    features, labels = DEGENERATE[case]
    embedding = np.zeros((len(labels), 2))
    state = fuzzy.fit_fusion(embedding, features, labels, 3)
    assert all(np.isfinite(array).all() for array in state.values())
    assert np.abs(fuzzy.fuse(state, embedding + 5, features * 1e6)).max() <= 1
    assert set(fuzzy.infer(state, features).labels) <= set(labels)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": np.full((300, 2), np.nan)}, "column 0"),
        ({"labels": np.zeros(5, int)}, "5 labels"),
        ({"classes": 2}, "from 0 to 1"),
        ({"weights": np.zeros(300)}, "some positive"),
    ],
)
def test_bad_training_rows_are_refused(change, message):
    features, labels = problem()
    with pytest.raises(ValueError, match=message):
        fuzzy.fit_rules(**{"features": features, "labels": labels, "classes": 3, **change})


def test_fusion_gives_the_taylor_terms_of_each_row_alone():
    (features, labels), (embedding, _) = problem(), problem(columns=4, seed=2)
    state = fuzzy.fit_fusion(embedding, features, labels, 3)
    fused = fuzzy.fuse(state, embedding, features)
    for row in range(10):
        u, v = (
            np.array([grade(c, c[row], 2) - grade(c, c[row], 0) for c in block.T])
            for block in (embedding, features)
        )
        e = fuzzy.infer(state, features[[row]]).evidence[0]
        assert np.allclose(fused[row], np.r_[u, v, e, np.kron(e, u), np.kron(e, e) / 2], atol=1e-6)
        assert (fuzzy.fuse(state, embedding[[row]], features[[row]])[0] == fused[row]).all()


def tissue(rows=48, columns=64):
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(rows, columns)), 1)
    return np.clip(120 + 150 * smooth, 0, 255).astype(np.uint8)


def test_haralick_features_match_scikit_image_and_the_definitions():
    grey = tissue() // 2 + 20
    levels = np.minimum(32 * (grey - grey.min()).astype(int) // np.ptp(grey), 31)
    matrices = graycomatrix(levels, [1], np.arange(4) * np.pi / 4, 32, symmetric=True, normed=True)
    entropies, correlations = [], []
    for p in np.moveaxis(matrices[:, :, 0], 2, 0):
        sums = np.array([np.trace(p[::-1], k) for k in range(-31, 32)])
        entropies.append(-sum(s * np.log2(s) for s in sums if s))
        p = p[p.any(1)][:, p.any(0)]
        q = np.einsum("ik,jk,i,k->ij", p, p, 1 / p.sum(1), 1 / p.sum(0))
        correlations.append(np.sqrt(np.sort(np.linalg.eigvals(q).real)[-2]))
    peer = [graycoprops(matrices, name).mean() for name in ("ASM", "contrast")]
    assert np.allclose(haralick(grey), [*peer, np.mean(entropies), np.mean(correlations)])


@pytest.mark.parametrize("bins", [8, 9])
def test_each_phog_level_matches_scikit_image(bins):
    grey = tissue()
    expected = [hog(grey, bins, (48 // n, 64 // n), (n, n), "L1").ravel() for n in (1, 2, 4, 8)]
    assert np.allclose(_phog.phog(grey, 3, bins, edges=False), np.concatenate(expected), atol=1e-6)


def test_with_edges_only_the_contour_votes():
    grey = np.repeat(np.arange(64, dtype=np.uint8)[:, None], 64, axis=1)
    grey[:, 48:] += 150
    names = np.array(_phog.names(1, 4))
    voted = {edges: set(names[_phog.phog(grey, 1, 4, edges=edges) > 0]) for edges in (True, False)}
    assert voted[True] == {
        "phog_1x1_row1_col1_0deg",
        "phog_2x2_row1_col2_0deg",
        "phog_2x2_row2_col2_0deg",
    }
    assert "phog_2x2_row1_col1_90deg" in voted[False]


def test_binary_patterns_match_scikit_image():
    grey = tissue()
    assert (_wlbp.codes(grey) == local_binary_pattern(grey, 8, 1)[1:-1, 1:-1]).mean() > 0.999
    assert (_wlbp.codes(np.full((9, 9), 77, np.uint8)) == 255).all()


def test_wlbp_matches_a_count_pixel_by_pixel(monkeypatch):
    monkeypatch.setattr(_wlbp, "_BAND", 100)
    grey = tissue(23, 19)
    grey[5, 5] = 0
    codes, expected = local_binary_pattern(grey, 8, 1), dict.fromkeys(_wlbp.names(), 0)
    for y, x in itertools.product(range(1, 22), range(1, 18)):
        centre, bits = int(grey[y, x]), f"{int(codes[y, x]):08b}"
        ratio = (grey[y - 1 : y + 2, x - 1 : x + 2].astype(int) - centre).sum() / max(centre, 1)
        level = int(np.degrees(np.arctan(8 * ratio)) // 22.5) + 5
        changes = sum(bits[k] != bits[k - 1] for k in range(8))
        expected[f"wlbp_excitation{level}_{bits if changes <= 2 else 'irregular'}"] += 1 / (21 * 17)
    assert np.allclose(_wlbp.wlbp(grey), list(expected.values()))


def extract(views, **params):
    step = Extractor.named({"method": "texture-gradient", "view": "film", **params})
    return step, step.load(b"", "cpu")([step.inputs(Sample(None, {"film": v})) for v in views])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("params", [{}, {"levels": 1, "orientations": 9, "edges": False}])
def test_the_step_names_finite_features_of_any_view(params):
    views = [np.zeros((1, 32, 32), np.uint8), np.full((1, 31, 45), 99.5, np.float16)]
    step, rows = extract([*views, tissue(1, 1)[None], tissue(2, 7)[None], tissue()[None]], **params)
    assert rows.shape == (5, len(set(step.names())))
    assert np.isfinite(rows).all()
    assert np.allclose(rows[:2, :4], [1, 0, 0, 0])


def test_a_filtered_view_is_rounded_and_clipped():
    grey = tissue()[None]
    filtered = grey.astype(np.float16) - 0.25
    grey[0, 0, :2], filtered[0, 0, :2] = (0, 255), (-9, 300)
    _, rows = extract([grey, filtered])
    assert (rows[0] == rows[1]).all()


def test_a_view_of_several_channels_is_refused():
    with pytest.raises(UserError, match="'film' has 3"):
        extract([np.zeros((3, 8, 8), np.uint8)])
