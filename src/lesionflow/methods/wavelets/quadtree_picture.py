"""A picture of the geometry that the bandelet transform found in an image."""

import math

from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from lesionflow.arrays import Tensor
from lesionflow.errors import UserError
from lesionflow.methods.wavelets.bandelet import Bandelets

_BANDS = ("Horizontal", "Vertical", "Diagonal")


def quadtree_picture(image: Tensor, bandelets: Bandelets, *, level: int = 1) -> Figure:
    """The squares and directions of one level's three bands, over the image.

    The image is on a scale of 0 to 255. Level 1 is the finest.
    """
    if not 1 <= level <= len(bandelets.details):
        raise UserError(f"level must be 1 to {len(bandelets.details)}, but found {level}.")
    if image.shape != bandelets.shape:
        raise UserError(
            f"The transform is of an image of shape {bandelets.shape}, but found {image.shape}."
        )
    height, width = bandelets.shape
    figure = Figure(figsize=(12, 0.4 + 4 * min(height / width, 2)), layout="constrained")
    panels = figure.subplots(1, 3, squeeze=False)[0]
    for axes, name, band in zip(panels, _BANDS, bandelets.details[-level], strict=True):
        outlines, strokes = [], []
        for square in band.squares():
            top, left, side = (2**level * length for length in square[:3])
            right, bottom = left + side, top + side
            outlines.append(
                [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
            )
            if square.angle is not None:
                x, y = left + side / 2, top + side / 2
                dx, dy = 0.42 * side * math.cos(square.angle), 0.42 * side * math.sin(square.angle)
                strokes.append([(x - dx, y - dy), (x + dx, y + dy)])
        axes.imshow(image, cmap="gray", vmin=0, vmax=255, extent=(0, width, height, 0))
        axes.add_collection(LineCollection(outlines, colors="#56b4e9", linewidths=0.4))
        axes.add_collection(LineCollection(strokes, colors="#ff7f0e", linewidths=1.3))
        axes.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
        axes.set_title(f"{name} details, level {level}, T = {band.threshold:g}", fontsize=10)
    return figure
