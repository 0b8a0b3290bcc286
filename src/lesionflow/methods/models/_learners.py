"""The tree ensembles that `stack` joins, each with its library's defaults and on one thread.

The boosters are stored in their own formats. The forest has none but pickle, so it is stored as
arrays.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lesionflow.arrays import Floats, Ints, State
from lesionflow.methods.data import Training
from lesionflow.methods.models._lightgbm import lightgbm_settings


class Learner(NamedTuple):
    fit: Callable[[Training, int | None, int], State]
    """Takes rows that have every class, the number of trees, and a seed."""
    load: Callable[[State], Callable[[Floats], Floats]]
    """Gives each class's probability. With two classes it may give only the second's."""


def _stored(content: bytes) -> State:
    return {"model": np.frombuffer(content, np.uint8)}


def _fit_lightgbm(training: Training, trees: int | None, seed: int) -> State:
    import lightgbm

    rows = lightgbm.Dataset(training.batch.joined(), training.labels, weight=training.weights)
    booster = lightgbm.train(lightgbm_settings(len(training.classes)), rows, trees or 100)
    return _stored(booster.model_to_string().encode())


def _load_lightgbm(state: State) -> Callable[[Floats], Floats]:
    import lightgbm

    booster = lightgbm.Booster(model_str=state["model"].tobytes().decode())
    return lambda features: np.asarray(booster.predict(features, num_threads=1))


def _fit_xgboost(training: Training, trees: int | None, seed: int) -> State:
    import xgboost

    model = xgboost.XGBClassifier(n_estimators=trees, n_jobs=1, random_state=seed)
    model.fit(training.batch.joined(), training.labels, sample_weight=training.weights)
    return _stored(bytes(model.get_booster().save_raw("ubj")))


def _load_xgboost(state: State) -> Callable[[Floats], Floats]:
    import xgboost

    booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(state["model"].tobytes()))
    return lambda features: np.asarray(booster.inplace_predict(features))


def _fit_catboost(training: Training, trees: int | None, seed: int) -> State:
    import catboost

    features = training.batch.joined()
    if not np.ptp(features, axis=0).any():  # which CatBoost refuses
        return {"shares": np.bincount(training.labels) / len(features)}
    model = catboost.CatBoostClassifier(
        trees, thread_count=1, random_seed=seed, logging_level="Silent", allow_writing_files=False
    )
    model.fit(features, training.labels, sample_weight=training.weights)
    for key in ("model_guid", "train_finish_time"):  # so that equal fits give equal bytes
        del model.get_metadata()[key]
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(Path(folder, "model")))
        return _stored(Path(folder, "model").read_bytes())


def _load_catboost(state: State) -> Callable[[Floats], Floats]:
    import catboost

    if "shares" in state:
        return lambda features: np.tile(state["shares"], (len(features), 1))
    model = catboost.CatBoostClassifier().load_model(blob=state["model"].tobytes())
    return lambda features: np.asarray(model.predict_proba(features, thread_count=1))


def _fit_forest(training: Training, trees: int | None, seed: int) -> State:
    from sklearn.ensemble import RandomForestClassifier

    model = RandomForestClassifier(trees or 100, random_state=seed)
    model.fit(training.batch.joined(), training.labels, training.weights)
    grown = [own.tree_ for own in model.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in grown)])[:-1]
    children = [np.column_stack([tree.children_left, tree.children_right]) for tree in grown]
    return {
        "roots": roots,
        "children": np.vstack([own + root for own, root in zip(children, roots, strict=True)]),
        "column": np.hstack([tree.feature for tree in grown]),  # below zero at a leaf
        "threshold": np.hstack([tree.threshold for tree in grown]),
        "shares": np.vstack([tree.value[:, 0] for tree in grown]),
    }


def _load_forest(state: State) -> Callable[[Floats], Floats]:
    def shares(features: Floats) -> Floats:
        nodes: Ints = np.tile(state["roots"], (len(features), 1))
        while (moving := state["column"][nodes] >= 0).any():
            at = nodes[moving]
            values = features[moving.nonzero()[0], state["column"][at]].astype(np.float32)
            nodes[moving] = state["children"][at, (values > state["threshold"][at]).astype(int)]
        return np.asarray(state["shares"][nodes].mean(1))

    return shares


LEARNERS = {
    "lightgbm": Learner(_fit_lightgbm, _load_lightgbm),
    "xgboost": Learner(_fit_xgboost, _load_xgboost),
    "catboost": Learner(_fit_catboost, _load_catboost),
    "forest": Learner(_fit_forest, _load_forest),
}
