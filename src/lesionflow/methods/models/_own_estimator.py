"""The user's scikit-learn estimator: fitted as it is, and stored with skops."""

import inspect
from functools import partial
from typing import Any

import numpy as np

from lesionflow.arrays import Floats, State
from lesionflow.errors import UserError
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.models._logits import per_class
from lesionflow.methods.models._own_file import Live
from lesionflow.methods.steps import Scorer


def _features(batch: Batch) -> Floats:
    """The feature blocks, or without any the views' pixels, from 0 to 1."""
    if batch.blocks:
        return batch.joined().astype(float)
    views = [batch.views[name].astype(float) for name in sorted(batch.views)]
    return np.hstack([view.reshape(len(view), -1) / 255 for view in views])


def _scores(estimator: Any, batch: Batch) -> Floats:
    if hasattr(estimator, "predict_proba"):
        return np.asarray(np.log(estimator.predict_proba(_features(batch)).clip(1e-6)), float)
    margins: Floats = estimator.decision_function(_features(batch))
    return per_class(margins) if margins.ndim == 1 else margins


def fit(estimator: Any, training: Training, seed: int) -> State:
    from sklearn.pipeline import Pipeline

    params = estimator.get_params() if hasattr(estimator, "get_params") else {}
    if unseeded := [k for k, own in params.items() if k.endswith("random_state") and own is None]:
        estimator.set_params(**dict.fromkeys(unseeded, seed))
    weights = {}
    if training.weights is not None:
        name, last = estimator.steps[-1] if isinstance(estimator, Pipeline) else ("", estimator)
        if "sample_weight" not in inspect.signature(last.fit).parameters:
            raise UserError("its fit takes no sample_weight, which class-weights needs.")
        weights = {f"{name}__sample_weight".removeprefix("__"): training.weights}
    estimator.fit(_features(training.batch), training.labels, **weights)
    if not (hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")):
        raise UserError("a classifier needs predict_proba or decision_function.")

    def export(example: Batch) -> State:
        import skops.io

        return {"skops": np.frombuffer(skops.io.dumps(estimator), np.uint8)}

    return Live({}, partial(_scores, estimator), export)


def scorer(state: State) -> Scorer:
    """skops builds only the types that it trusts, so loading runs no code from the bundle."""
    import skops.io

    content = state["skops"].tobytes()
    if untrusted := skops.io.get_untrusted_types(data=content):
        raise UserError(f"skops does not trust {', '.join(untrusted)}")
    return partial(_scores, skops.io.loads(content))
