"""The deep residual network of `fuzzy-rsnet` (the paper's Table 2)."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional


class BatchNorm(nn.BatchNorm2d):
    """Uses the running statistics for a batch of one, whose own would erase a small map."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if len(input) > 1:
            return super().forward(input)
        return functional.batch_norm(
            input, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )


def normalised(
    before: int, after: int, kernel: int, *, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    """A padded convolution, and batch norm."""
    convolution = nn.Conv2d(before, after, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, BatchNorm(after))


class Block(nn.Module):
    """Two 3 by 3 convolutions and a shortcut (He et al., CVPR 2016). Widening halves each side."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = 1 if before == after else 2
        self.first = normalised(before, after, 3, stride=stride)
        self.second = normalised(after, after, 3)
        self.shortcut = (
            nn.Identity() if before == after else normalised(before, after, 1, stride=stride)
        )
        # A block that starts as its shortcut bears a high learning rate (Goyal et al., 2017).
        nn.init.zeros_(self.second.get_parameter("1.weight"))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return functional.relu(self.shortcut(features) + self.second(self.first(features).relu()))


class Residual(nn.Module):
    """Images on a scale of 0 to 255, of any size, to one logit per class.

    `depth` counts layers with weights as Table 2 does: the convolution, each block, the dense
    layer and the output. That makes 8, the default. A smaller depth drops blocks from the end, and
    2 drops the dense layer too. `embedded` is the length of what `embed` gives.
    """

    def __init__(
        self,
        channels: int,
        classes: int,
        *,
        widths: Sequence[int] = (64, 128, 256, 512, 512),
        dense: int = 256,
        dropout: float = 0.2,
        depth: int | None = None,
    ) -> None:
        super().__init__()
        deepest = len(widths) + 3
        depth = deepest if depth is None else depth
        if not 2 <= depth <= deepest:
            raise ValueError(f"depth must be from 2 to {deepest}, but found {depth}")
        width = widths[0]
        self.convolutions = nn.Sequential(
            normalised(channels, width, 3, stride=2),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.ReLU(),
        )
        for after in widths[: max(depth - 3, 0)]:
            self.convolutions.append(Block(width, after))
            width = after
        self.dense = nn.Identity() if depth == 2 else dense_layer(width, dense)
        self.embedded = width if depth == 2 else dense
        self.output = nn.Sequential(nn.Dropout(dropout), nn.Linear(self.embedded, classes))

    def embed(self, images: torch.Tensor) -> torch.Tensor:
        """The dense layer's values, before dropout."""
        values: torch.Tensor = self.dense(self.convolutions(images / 127.5 - 1).mean((2, 3)))
        return values

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.output(self.embed(images))
        return logits


def dense_layer(before: int, after: int) -> nn.Sequential:
    # The norm holds the scale steady under the paper's high learning rate, 0.01.
    return nn.Sequential(nn.Linear(before, after), nn.LayerNorm(after), nn.ReLU())
