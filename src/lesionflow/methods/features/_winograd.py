"""Rewriting an OpenVINO graph's 3 by 3 convolutions to take a quarter of the multiplications.

This is Winograd's form, which OpenVINO's CPU plugin lacks. It changes results by rounding alone.
"""

from typing import Any

import numpy as np
import openvino.opset13 as ops

from lesionflow.arrays import Floats
from lesionflow.methods.winograd import winograd

_TILE, _READ = 4, 6
_FORM = winograd((0, 1, -1, 2, -2))
# With fewer channels or tiles, moving the data costs more than the multiplications saved.
_LEAST_CHANNELS, _LEAST_SIDE = 128, 12


def _tiled(image: Any, kernels: Floats) -> Any:
    """Pixels are rows of channels throughout, so that cutting tiles copies whole rows."""
    _, channels, height, width = image.shape
    down, across, filters = -(-height // _TILE), -(-width // _TILE), len(kernels)
    to_tiles, to_kernels, to_pixels = (np.kron(own, own).astype(np.float32) for own in _FORM)
    # The margin points at one row of zeros, added after the last pixel.
    pixel = np.full((down * _TILE + 2, across * _TILE + 2), height * width)
    pixel[1 : height + 1, 1 : width + 1] = np.arange(height * width).reshape(height, width)
    windows = np.lib.stride_tricks.sliding_window_view(pixel, (_READ, _READ))[::_TILE, ::_TILE]
    places = np.arange(_TILE**2 * down * across).reshape(_TILE, _TILE, down, across)
    places = places.transpose(2, 0, 3, 1).reshape(down * _TILE, -1)[:height, :width]

    rows = ops.reshape(ops.transpose(image, [0, 2, 3, 1]), [-1, channels], False)
    rows = ops.concat([rows, ops.constant(np.zeros((1, channels), np.float32))], 0)
    tiles = ops.gather(rows, windows.transpose(2, 3, 0, 1).ravel(), 0)
    tiles = ops.matmul(to_tiles, ops.reshape(tiles, [_READ**2, -1], False), False, False)
    weights = (to_kernels @ kernels.reshape(-1, 9).T).reshape(-1, filters, channels)
    weights = ops.constant(weights, shared_memory=True)
    tiles = ops.matmul(ops.reshape(tiles, [_READ**2, -1, channels], False), weights, False, True)
    tiles = ops.matmul(to_pixels.T.copy(), ops.reshape(tiles, [_READ**2, -1], False), False, False)
    rows = ops.gather(ops.reshape(tiles, [-1, filters], False), places.ravel(), 0)
    return ops.transpose(ops.reshape(rows, [1, height, width, filters], False), [0, 3, 1, 2])


def rewrite(model: Any) -> None:
    for node in model.get_ordered_ops():
        if node.get_type_name() != "Convolution":
            continue
        image, kernels = node.input_values()
        given = node.get_attributes()
        steps = [given[key] for key in ("strides", "dilations", "pads_begin", "pads_end")]
        if (
            steps == [[1, 1]] * 4
            and kernels.get_node().get_type_name() == "Constant"
            and image.get_partial_shape().is_static
            and list(kernels.shape)[2:] == [3, 3]
            and image.shape[0] == 1
            and image.shape[1] >= _LEAST_CHANNELS
            and image.shape[2] >= _LEAST_SIDE
        ):
            node.output(0).replace(_tiled(image, kernels.get_node().data).output(0))
