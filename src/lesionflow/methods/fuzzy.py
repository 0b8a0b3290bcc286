"""The fuzzy layer of `fuzzy-rsnet`: grid rules over pairs of features, and their fusion with a
network's embedding.

The paper's rules are those of Ishibuchi, Nozaki and Tanaka (Fuzzy Sets and Systems 52:21, 1992).
With membership m and row weight w, the rule "a is A and b is B" has

    support     beta[c] = sum of w * m_A(a) * m_B(b) over the training rows of class c
    class       the c with the most support
    certainty   (beta[c] - the mean of the other classes' support) / (the sum of all support)

A state holds each column's `knots`; each rule's two `columns`, two `terms`, `label`, `certainty`
and `support`; and each class's share of the training weight, `prior`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lesionflow.arrays import Floats, Ints, State

TERMS = ("Low", "Medium", "High")
PEAKS = (0.1, 0.5, 0.9)
"""The training quantiles at which the three terms peak."""

MIN_SUPPORT = 0.01
"""The share of its class's weight that a rule must cover."""

SHORTLIST = 8
"""Candidates that pruning looks at, for each rule that it may keep."""

_CHUNK = 128
"""Columns worked on at a time, to bound memory."""


class Inference(NamedTuple):
    evidence: Floats
    """Rows by classes: the greatest firing strength times certainty among a class's rules."""
    rules: Ints
    """The single winning rule of each row, or -1 if none fires or two classes tie."""
    labels: Ints
    """The winner's class, or else the class that had the most training weight."""


def fit_knots(features: Floats) -> Floats:
    """Three by columns: where Low, Medium and High peak."""
    knots = np.zeros((3, features.shape[1]))
    for start in range(0, features.shape[1], _CHUNK):
        # Sorting first is quicker than leaving the five selections to `quantile`.
        ordered = np.sort(np.ascontiguousarray(features[:, start : start + _CHUNK].T, float))
        least, low, middle, high, most = np.quantile(ordered, (0, *PEAKS, 1), axis=1)
        # A histogram bin that is empty in most rows still gets a slope up to its largest value.
        knots[:, start : start + _CHUNK] = (
            np.where(low < middle, low, least),
            middle,
            np.where(high > middle, high, most),
        )
    return knots


def positions(knots: Floats, features: Floats) -> Floats:
    """High's membership minus Low's: -1, 0 and 1 at the knots, and linear between them.

    A side on which no training value fell stays at 0.
    """
    if features.shape[1:] != knots.shape[1:]:
        raise ValueError(f"expected rows of {knots.shape[1]} values, but found {features.shape}")
    below, above = (np.where(gap > 0, gap, np.inf) for gap in np.diff(knots, axis=0))
    offset = features - knots[1]
    offset /= np.where(offset < 0, below, above)
    result: Floats = np.clip(offset, -1, 1, out=offset)
    return result


def memberships(knots: Floats, features: Floats) -> Floats:
    """Rows by columns by `TERMS`. The three sum to 1, and the outer two stay at 1 past a knot."""
    place = positions(knots, features)
    return np.stack([np.maximum(-place, 0), 1 - np.abs(place), np.maximum(place, 0)], axis=-1)


def _screen(knots: Floats, features: Floats, shares: Floats, count: int) -> Ints:
    """The varying columns whose three terms, taken alone, leave the least Gini impurity."""
    purity = np.zeros(features.shape[1])
    for start in range(0, len(purity), _CHUNK):
        own = slice(start, start + _CHUNK)
        support = np.tensordot(shares, memberships(knots[:, own], features[:, own]), 1)
        purity[own] = ((support**2).sum(0) / np.maximum(support.sum(0), 1e-300)).sum(1)
    ranked = np.argsort(-purity, kind="stable")
    return np.sort(ranked[(knots[0] < knots[2])[ranked]][:count])


def _cover(strengths: Floats, worth: Floats, count: int) -> list[int]:
    """Greedily, the rules (rows of `strengths`) that add the most evidence where it has worth.

    Evidence is a maximum over rules, so a rule that repeats another adds none and is left out.
    """
    chosen: list[int] = []
    added = strengths.copy()
    while len(chosen) < min(count, len(added)):
        gains = added @ worth
        best = int(gains.argmax())
        if gains[best] <= 1e-9:
            break
        chosen.append(best)
        added -= added[best].copy()
        np.maximum(added, 0, out=added)
    return chosen


def _shares(labels: Ints, classes: int, weights: Floats | None) -> Floats:
    """Classes by rows: each row's share of all the weight, under its own class."""
    weights = np.ones(len(labels)) if weights is None else np.asarray(weights, float)
    if weights.shape != labels.shape or not (weights >= 0).all() or not 0 < weights.sum() < np.inf:
        raise ValueError(f"expected {len(labels)} finite weights, none negative and some positive")
    if labels.min() < 0 or labels.max() >= classes:
        raise ValueError(f"labels must be from 0 to {classes - 1}, but found {np.unique(labels)}")
    shares: Floats = (labels == np.arange(classes)[:, None]) * (weights / weights.sum())
    return shares


def _check(features: Floats, labels: Ints) -> None:
    if features.ndim != 2 or len(features) != len(labels) or not len(labels):
        raise ValueError(
            f"expected one or more rows, each with a label, but found features of shape "
            f"{features.shape} and {len(labels)} labels"
        )
    if len(faulty := np.flatnonzero(~np.isfinite(features).all(0))):
        raise ValueError(f"features must be finite, but column {faulty[0]} is not")


def fit_rules(
    features: Floats,
    labels: Ints,
    classes: int,
    *,
    weights: Floats | None = None,
    columns: int = 64,
    per_class: int = 16,
) -> State:
    """Learn up to `per_class` rules for each class, each class's most useful first.

    Pairs are drawn from the best `columns` single features, so the cost is linear in the rows and
    in the features. Pruning drops cells that are tied or below `MIN_SUPPORT`, shortlists the rest
    by support times certainty, and keeps those that add evidence. Where classes differ much in
    size, pass `weights` that balance them, or a rare class may win no cell.
    """
    _check(features, labels)
    shares, knots = _shares(labels, classes, weights), fit_knots(features)
    prior = shares.sum(1)
    rivals = max(int(np.count_nonzero(prior)) - 1, 1)
    kept = _screen(knots, features, shares, columns)
    # One row for each term of each kept column; a product of these fills every cell of every grid.
    terms = memberships(knots[:, kept], features[:, kept]).reshape(len(labels), -1).T.copy()
    column, term = np.divmod(np.arange(len(terms)), len(TERMS))
    first, second = np.nonzero(column[:, None] < column)
    support = np.zeros((classes, len(first)))
    for label, share in enumerate(shares):
        own = terms[:, share > 0]
        support[label] = (own * share[share > 0] @ own.T)[first, second]
    winner, most, total = support.argmax(0), support.max(0), support.sum(0)
    certainty = (most - (total - most) / rivals) / np.maximum(total, 1e-300)
    outright = (support >= most * (1 - 1e-9)).sum(0) == 1
    usable = outright & (most >= MIN_SUPPORT * prior[winner])

    chosen: list[int] = []
    for label, share in enumerate(shares):
        cells = np.flatnonzero(usable & (winner == label))
        cells = cells[np.argsort(-(most * certainty)[cells], kind="stable")][
            : SHORTLIST * per_class
        ]
        strengths = terms[first[cells]] * terms[second[cells]] * certainty[cells, None]
        worth = share - (shares.sum(0) - share) / rivals
        chosen.extend(cells[_cover(strengths, worth, per_class)])
    rules = np.array(chosen, np.intp)
    pairs = np.column_stack([first[rules], second[rules]])
    return {
        "knots": knots,
        "prior": prior,
        "columns": kept[column[pairs]],
        "terms": term[pairs],
        "label": winner[rules],
        "certainty": certainty[rules],
        "support": most[rules] / prior[winner[rules]],
    }


def infer(state: State, features: Floats) -> Inference:
    """Single-winner inference. Each row's result depends on that row alone."""
    knots, used, rule_labels = state["knots"], state["columns"].ravel(), state["label"]
    if features.shape[1:] != knots.shape[1:]:
        raise ValueError(f"expected rows of {knots.shape[1]} values, but found {features.shape}")
    grades = memberships(knots[:, used], features[:, used])
    grades = grades[:, np.arange(len(used)), state["terms"].ravel()]
    strengths = grades[:, ::2] * grades[:, 1::2] * state["certainty"]
    evidence = np.column_stack(
        [strengths[:, rule_labels == c].max(1, initial=0) for c in range(len(state["prior"]))]
    )
    best = evidence.max(1, keepdims=True)
    decided = (best[:, 0] > 0) & ((evidence == best).sum(1) == 1)
    rules = np.where(decided, strengths.argmax(1) if len(used) else -1, -1)
    return Inference(
        evidence, rules, np.where(decided, evidence.argmax(1), state["prior"].argmax())
    )


def fit_fusion(
    embedding: Floats, features: Floats, labels: Ints, classes: int, **options: Any
) -> State:
    """`fit_rules` on the features, given its options, with the embedding's knots added.

    No rule reads the embedding. A network has already fitted these rows, so its values would crowd
    out the features with a certainty that new rows don't bear out, and they have no names.
    """
    _check(embedding, labels)
    rules = fit_rules(features, labels, classes, **options)
    return {**rules, "embedding_knots": fit_knots(embedding)}


def fuse(state: State, embedding: Floats, features: Floats) -> Floats:
    """The terms of a second-order Taylor expansion, in float32 and each from -1 to 1.

    Let u and v be the `positions` of the embedding and the features, and e the rules' evidence for
    each class. About the training medians and no evidence, a smooth score g(u, v, e) is

        g(0) + g_u.u + g_v.v + g_e.e + sum g_ue[i, c] u[i] e[c] + 1/2 sum g_ee[c, d] e[c] e[d] + ...

    The result is [u, v, e, u[i] e[c], e[c] e[d] / 2], and the derivatives are the weights of the
    linear layer that reads it. Other second-order terms, which would number about a million, are
    left out. Where the rules are unsure, e is small and the second-order terms fade.
    """
    u, v = positions(state["embedding_knots"], embedding), positions(state["knots"], features)
    e = infer(state, features).evidence
    second_order = [part * own[:, None] for part in (u, e / 2) for own in e.T]
    return np.hstack([u, v, e, *second_order], dtype=np.float32)


def rules_in_words(
    state: State, feature_names: Sequence[str], class_names: Sequence[str]
) -> list[str]:
    """One sentence for each rule, in the order that `Inference.rules` indexes."""
    keys = "columns", "terms", "label", "certainty", "support"
    return [
        f"IF {feature_names[a]} is {TERMS[i]} AND {feature_names[b]} is {TERMS[j]} "
        f"THEN {class_names[label]} (certainty {certainty:.2f}, covers {support:.0%} of the class)"
        for (a, b), (i, j), label, certainty, support in zip(
            *(state[key] for key in keys), strict=True
        )
    ]
