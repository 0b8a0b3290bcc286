"""Fitting the user's own torch module to the training loop."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from lesionflow.errors import UserError


class Adapter(nn.Module):
    """Gives the module pixels from 0 to 1, and uses its own `loss` and `optimiser` if any."""

    def __init__(self, module: Any, are_pixels: Sequence[bool], classes: int) -> None:
        super().__init__()
        self.module, self.are_pixels, self.classes = module, are_pixels, classes

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        pairs = zip(inputs, self.are_pixels, strict=True)
        logits: torch.Tensor = self.module(*(own / 255 if pixels else own for own, pixels in pairs))
        return logits.reshape(inputs[0].shape[0], -1)

    def loss(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        single = logits.shape[1] == 1 and self.classes == 2
        if logits.shape[1] != self.classes and not single:
            raise UserError(
                f"forward gives {logits.shape[1]:,} values an image, but the task has "
                f"{self.classes} classes. Give the constructor a `classes` argument."
            )
        if hasattr(self.module, "loss"):
            own: torch.Tensor = self.module.loss(logits, labels)
            return own
        both = torch.cat([-logits, logits], 1) / 2 if single else logits
        return functional.cross_entropy(both, labels, reduction="none")

    def optimiser(self, parameters: list[nn.Parameter], rate: float) -> Any:
        own = getattr(self.module, "optimiser", getattr(self.module, "optimizer", None))
        return own() if callable(own) else own or torch.optim.Adam(parameters, rate)
