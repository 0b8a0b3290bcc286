"""The layers of `tiny-net`."""

import itertools
from collections.abc import Sequence

import torch
from torch import nn

from lesionflow.arrays import Tensor


class Network(nn.Module):
    def __init__(self, example: Sequence[Tensor], width: int, classes: int) -> None:
        super().__init__()
        channels, features = (array.shape[1] for array in example)
        self.convolutions = nn.Sequential()
        for before, after in itertools.pairwise([channels, width, 2 * width, 4 * width]):
            self.convolutions.extend(
                [
                    nn.Conv2d(before, after, 3, stride=2, padding=1),
                    nn.GroupNorm(1, after),
                    nn.ReLU(),
                ]
            )
        # Or the convolutions memorise a small training set before the features are heard.
        self.dropout = nn.Dropout(0.7)
        self.hidden = nn.Sequential(nn.Linear(4 * width + features, 4 * width), nn.ReLU())
        self.output = nn.Linear(4 * width, classes)

    def forward(self, pixels: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        seen = self.dropout(self.convolutions(pixels / 127.5 - 1).mean((2, 3)))
        logits: torch.Tensor = self.output(self.hidden(torch.cat([seen, features], 1)))
        return logits
