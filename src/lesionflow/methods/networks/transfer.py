"""A timm network under a new classifier."""

from typing import Any

import timm.models
import torch
from torch import nn

from lesionflow.methods.networks.pretrained import input_statistics


class Transfer(nn.Module):
    """With `normalise`, it takes views on a scale of 0 to 255; else ones already standardised."""

    def __init__(
        self, backbone: Any, shape: tuple[int, ...], classes: int, dropout: float, normalise: bool
    ) -> None:
        super().__init__()
        if isinstance(getattr(backbone, "pre_logits", None), nn.Module):
            backbone.pre_logits = nn.Identity()  # VGG's two dense layers, which are ImageNet's
        mean, deviation = input_statistics(backbone, shape[0])
        self.mean = nn.Buffer(mean if normalise else torch.zeros_like(mean))
        self.deviation = nn.Buffer(deviation if normalise else torch.ones_like(mean))
        self.backbone = backbone.eval().to(memory_format=torch.channels_last)
        with torch.no_grad():
            width = backbone(torch.zeros(1, *shape)).shape[1]
        self.dropout, self.output = nn.Dropout(dropout), nn.Linear(width, classes)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        pooled = self.backbone((images - self.mean) / self.deviation)
        logits: torch.Tensor = self.output(self.dropout(pooled))
        return logits

    def top(self, blocks: int | None) -> frozenset[str]:
        """The parameters of the classifier, and of this many of timm's blocks below it, or all."""
        matcher = self.backbone.group_matcher(coarse=True)
        groups = sorted(timm.models.group_parameters(self.backbone, matcher).items(), reverse=True)
        below = (f"backbone.{name}" for _, names in groups[:blocks] for name in names)
        return frozenset({"output.weight", "output.bias", *below})
