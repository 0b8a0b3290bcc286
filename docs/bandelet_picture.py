"""Writes bandelet.png, beside this file: the quadtrees of a drawn, lobed lesion."""

from pathlib import Path

import numpy as np

from lesionflow.methods.wavelets.bandelet import bandelet_transform
from lesionflow.methods.wavelets.quadtree_picture import quadtree_picture

y, x = np.indices((256, 256)) - 128.0
outline = 96 * (1 + 0.16 * np.cos(3 * np.arctan2(y, x) + 0.6))
lesion = np.clip((outline - np.hypot(x, 1.15 * y)) / 4, 0, 1)
image = 200 - 170 * lesion
figure = quadtree_picture(image, bandelet_transform(image, threshold=10, wavelet="haar", levels=1))
figure.savefig(Path(__file__).with_name("bandelet.png"), dpi=90, metadata={"Software": None})
