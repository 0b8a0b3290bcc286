"""A small decoder from a frozen network's patch tokens to a lesion map."""

import torch
from torch import nn
from torch.nn import functional


def _convolution(channels: int, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation, bias=False),
        nn.BatchNorm2d(channels),
        nn.ReLU(),
    )


def _summary(maps: torch.Tensor) -> torch.Tensor:
    return torch.cat([maps.mean((2, 3)), maps.amax((2, 3))], 1)


class TokenDecoder(nn.Module):
    """Gives the logit that there is a lesion, and then a flattened map of logits, `size` a side."""

    def __init__(self, channels: int, width: int, size: int) -> None:
        super().__init__()
        self.size, self.deviation = size, nn.Buffer(torch.ones(channels))
        self.project = nn.Linear(channels, width, bias=False)
        self.start = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU())
        self.near, self.far = _convolution(width), _convolution(width, 2)
        self.context, self.presence = nn.Linear(2 * width, width), nn.Linear(2 * width, 1)
        self.head = nn.Sequential(
            nn.Conv2d(width, width // 2, 1),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            _convolution(width // 2),
            nn.Conv2d(width // 2, 1, 1),
            nn.Upsample(size, mode="bilinear"),
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        maps = functional.linear(tokens, self.project.weight / self.deviation).permute(0, 3, 1, 2)
        mirrored = self.training and bool(torch.rand(()) < 0.5)
        # What all of an image's patches share is mostly its scanner.
        maps = self.start((maps.flip(3) if mirrored else maps) - maps.mean((2, 3), keepdim=True))
        maps = maps + self.near(maps)
        maps = maps + 0.3 * self.context(_summary(maps))[..., None, None]
        maps = maps + self.far(maps)
        logits = self.head(maps) - 2  # most of an image is not lesion
        flat = (logits.flip(3) if mirrored else logits).flatten(1)
        return torch.cat([self.presence(_summary(maps)), flat], 1)


def decoder_loss(outputs: torch.Tensor, outlines: torch.Tensor) -> torch.Tensor:
    """Dice is taken image by image, so that a small lesion counts as much as a large one."""
    presence, logits, truth = outputs[:, 0], outputs[:, 1:], outlines.flatten(1)
    found, present = logits.sigmoid(), (truth.amax(1) > 0).float()
    dice = (2 * (found * truth).sum(1) + 1) / ((found + truth).sum(1) + 1)
    entropy = functional.binary_cross_entropy_with_logits
    return entropy(logits, truth) + ((1 - dice) * present).mean() + 0.2 * entropy(presence, present)
