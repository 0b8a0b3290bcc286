"""The files in which stages leave what they have fitted, and from which a bundle is made."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from lesionflow.arrays import State

STATE = "state.safetensors"
SEGMENTER = "_segmenter"
"""Names the segmenter's asset, as no feature block can be named."""


LEAST_CONFIDENCE = "least_confidence"
"""A key of the mask's state, beside the segmenter's own."""


def asset_path(folder: Path, block: str) -> Path:
    return folder / f"{block}.onnx"


def to_bytes(state: State) -> bytes:
    return safetensors.numpy.save({key: np.asarray(own, order="C") for key, own in state.items()})


def write_state(folder: Path, state: State) -> None:
    (folder / STATE).write_bytes(to_bytes(state))


def read_state(folder: Path) -> State:
    """Empty where a stage had nothing to fit."""
    return safetensors.numpy.load_file(folder / STATE) if (folder / STATE).exists() else {}
