"""Running an ONNX network on the CPU."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import openvino

from lesionflow import hardware
from lesionflow.arrays import Floats
from lesionflow.methods.features import _winograd


@functools.cache
def _core() -> Any:
    return openvino.Core()


def precision() -> str:
    """bf16 where the processor has it; elsewhere emulating it would be slower than f32."""
    return "bf16" if "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "f32"


def embedder(onnx: bytes, arithmetic: str = "") -> Callable[..., Floats]:
    """One image a request and one thread a stream, so no result depends on batch or core count.

    Only a lone prediction, which would leave the other cores idle, shares an image between them.
    """
    cores, model = hardware.jobs(), _core().read_model(onnx)
    if (arithmetic := arithmetic or precision()) == "f32":  # bf16 has too few digits for it
        _winograd.rewrite(model)
    compiling = threading.Lock()

    @functools.cache
    def compiled(streams: int) -> Any:
        settings = {"NUM_STREAMS": streams, "INFERENCE_NUM_THREADS": cores}
        settings |= {"ENABLE_CPU_PINNING": False}
        return _core().compile_model(
            model, "CPU", {**settings, "INFERENCE_PRECISION_HINT": arithmetic}
        )

    def embed(*inputs: Floats) -> Floats:
        jobs = 1 if hardware.ALONE.get() else cores
        with compiling:
            network = compiled(jobs)
        features = np.empty((len(inputs[0]), *tuple(network.output().shape)[1:]), np.float32)

        def keep(request: Any, row: int) -> None:
            features[row] = request.get_output_tensor().data[0]

        queue = openvino.AsyncInferQueue(network, min(jobs, len(features)))
        queue.set_callback(keep)
        for row in range(len(features)):
            queue.start_async([own[row][None] for own in inputs], row)
        queue.wait_all()
        return features

    return embed
