"""The ShuffleNet of `fuzzy-rsnet` (the paper's Table 2; Zhang et al., CVPR 2018)."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from lesionflow.methods.networks.residual import dense_layer, normalised

GROUPS = 4
"""The original's 3 does not divide the last width, 1024."""

MAP = (4, 4, 4)
"""The channels, rows and columns that a vector is projected onto."""


def shuffle(features: torch.Tensor, groups: int) -> torch.Tensor:
    """Deal the channels out, so that each group of the next convolution hears from every group."""
    return torch.unflatten(features, 1, (groups, -1)).transpose(1, 2).flatten(1, 2)


class Unit(nn.Module):
    """Grouped pointwise, shuffle, depthwise, grouped pointwise; the input is kept beside them."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        narrow = after // 4
        self.squeeze = normalised(before, narrow, 1, groups=GROUPS)
        self.depthwise = normalised(narrow, narrow, 3, groups=narrow)
        self.expand = normalised(narrow, after - before, 1, groups=GROUPS)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        branch = self.expand(self.depthwise(shuffle(self.squeeze(features).relu(), GROUPS)))
        return torch.cat([features, functional.relu(branch)], 1)


class ShuffleNet(nn.Module):
    """Vectors whose values are of the order of 1 to one logit per class.

    Neighbours in a vector are unrelated, and convolutions with global pooling would forget which
    value was where. So a linear layer first projects the vector onto a small map. After pooling,
    that map is 2 by 2, and the units do not stride.
    """

    def __init__(
        self,
        features: int,
        classes: int,
        *,
        stem: int = 24,
        widths: Sequence[int] = (240, 480, 960, 1024),
        dense: int = 512,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        steps = list(itertools.pairwise([stem, *widths]))
        if stem % GROUPS or any(after <= before or after % (4 * GROUPS) for before, after in steps):
            raise ValueError(
                f"stem must be a multiple of {GROUPS}, and widths must rise from it in multiples "
                f"of {4 * GROUPS}, but found {stem} and {tuple(widths)}"
            )
        self.projection = nn.Sequential(nn.Linear(features, math.prod(MAP)), nn.Unflatten(1, MAP))
        self.convolutions = nn.Sequential(
            normalised(MAP[0], stem, 3),
            nn.MaxPool2d(2),
            nn.ReLU(),
            *(Unit(before, after) for before, after in steps),
        )
        self.output = nn.Sequential(
            dense_layer([stem, *widths][-1], dense), nn.Dropout(dropout), nn.Linear(dense, classes)
        )

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.output(self.convolutions(self.projection(vectors)).mean((2, 3)))
        return logits
