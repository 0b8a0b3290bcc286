"""A model's size and speed. Speed varies from run to run, so no DVC stage measures it."""

import math
import statistics
import time

import cv2
import numpy as np
import onnx

from lesionflow import hardware
from lesionflow.arrays import Tensor
from lesionflow.explanations.result import Cost
from lesionflow.explanations.subjects import Subjects
from lesionflow.inference.bundle import Bundle
from lesionflow.inference.predictor import Predictor

_IMAGES = 11


def _weights(model: onnx.ModelProto) -> int:
    return sum(math.prod(own.dims) for own in model.graph.initializer)


def _fitted(bundle: Bundle) -> int:
    """Real numbers, without batch norm's statistics. Trees and scikit-learn objects are bytes."""
    exported = bundle.state.get("model/onnx")
    weights = 0 if exported is None else _weights(onnx.load_from_string(exported.tobytes()))
    return weights + sum(
        own.size
        for name, own in bundle.state.items()
        if own.dtype.kind == "f" and ".running_" not in name and not name.startswith("familiar/")
    )


def _frozen(bundle: Bundle) -> int:
    files = bundle.folder.glob("*.onnx")
    return sum(_weights(onnx.load(path, load_external_data=False)) for path in files)


def _png(pixels: Tensor) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()


def measure_cost(model: Predictor, subjects: Subjects) -> Cost:
    """Latency is the median, from a dev image's PNG to its answer, with the model loaded."""
    seconds = []
    for scan in subjects.scans(subjects.rows.query("split == 'dev'").head(_IMAGES)):
        image, mask = _png(scan.pixels), _png(scan.region_or_all() * np.uint8(255))
        start = time.perf_counter()
        model.predict(image, mask)
        seconds.append(time.perf_counter() - start)
    return Cost(
        fitted_parameters=_fitted(model.bundle),
        frozen_parameters=_frozen(model.bundle),
        latency_ms=round(1000 * statistics.median(seconds), 1),
        cores=hardware.jobs(),
    )
