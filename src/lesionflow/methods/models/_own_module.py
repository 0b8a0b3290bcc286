"""The user's torch module: trained by the common loop, and stored as ONNX."""

import inspect
import io
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lesionflow.arrays import Floats, State, Tensor
from lesionflow.errors import UserError
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.features import _openvino
from lesionflow.methods.models._logits import per_class
from lesionflow.methods.models._network import Parts
from lesionflow.methods.models._own_file import Live
from lesionflow.methods.scaling import fit_scaling, scaled
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Rebalance, Scorer

if TYPE_CHECKING:
    from lesionflow.methods.models.own import Own

_FEATURES = -1


def _wanted(module: Any, batch: Batch) -> list[int]:
    """For each argument of `forward`, its view's place among the sorted views, or `_FEATURES`."""
    views, wanted = sorted(batch.views), []
    for name, argument in inspect.signature(module.forward).parameters.items():
        optional = (
            argument.default is not argument.empty or argument.kind >= argument.VAR_POSITIONAL
        )
        if name in views:
            wanted.append(views.index(name))
        elif batch.blocks and (name == "features" or not (views or wanted)):
            wanted.append(_FEATURES)
        elif len(views) == 1 and 0 not in wanted and not (wanted and optional):
            wanted.append(0)
        elif optional:
            break
        else:
            offered = ", ".join([*views, *["features"] * bool(batch.blocks)])
            raise UserError(f"forward asks for '{name}', but the recipe offers: {offered}.")
    return wanted


def _inputs(state: State, batch: Batch) -> Sequence[Tensor]:
    views = [batch.views[name] for name in sorted(batch.views)]
    if not views and (state["inputs"] != _FEATURES).any():
        raise UserError("it takes pixels, which resampled features lack. Use class-weights.")
    return [
        scaled(part(state, "scaling"), batch.joined()) if place == _FEATURES else views[place]
        for place in state["inputs"]
    ]


def _logits(outputs: Floats) -> Floats:
    """One output stands for the second of two classes."""
    return per_class(outputs) if outputs.shape[1] == 1 else outputs.astype(float)


def fit(step: "Own", module: Any, training: Training, rebalance: Rebalance, seed: int) -> State:
    import torch

    from lesionflow.methods.networks.adapter import Adapter
    from lesionflow.methods.networks.training import Phase, Plan, outputs, tensors, train

    if not isinstance(module, torch.nn.Module):
        raise UserError(f"expected a torch module or an estimator, not {type(module).__name__}.")
    state = {"inputs": np.array(_wanted(module, training.batch), int)}
    if _FEATURES in state["inputs"]:
        state |= nest({"scaling": fit_scaling(training.batch.joined())})
    network = Adapter(module, (state["inputs"] != _FEATURES).tolist(), len(training.classes))
    parts = Parts.of(training, rebalance, seed, stops_early=bool(step.patience))
    fitted, watched = parts.rows(lambda batch: _inputs(state, batch))
    if watched and hasattr(module, "loss"):  # a loss of the user's may not be one a row
        watched = watched if fitted.weights is not None else replace(watched, weights=None)
    phase = Phase("network", step.epochs, lambda own: network.optimiser(own, step.learning_rate))
    plan = Plan([phase], step.batch_size, step.patience, step.plateau, network.loss)
    train(network, fitted, watched, plan, seed, training.journal)

    def export(example: Batch) -> State:
        first, stream = tensors(_inputs(state, example), np.arange(1), "cpu"), io.BytesIO()
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(network, tuple(first), stream, dynamo=False)  # type: ignore[arg-type]
        return {"onnx": np.frombuffer(stream.getvalue(), np.uint8)}

    return Live(state, lambda batch: _logits(outputs(network, _inputs(state, batch))), export)


def scorer(state: State) -> Scorer:
    run = _openvino.embedder(state["onnx"].tobytes(), "f32")
    return lambda batch: _logits(run(*(own.astype(np.float32) for own in _inputs(state, batch))))
