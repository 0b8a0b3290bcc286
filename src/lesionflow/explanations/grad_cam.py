"""Grad-CAM (Selvaraju et al., ICCV 2017) of any convolutional torch module."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import torch
from torch import nn

from lesionflow.arrays import Floats, Tensor
from lesionflow.methods.networks.training import tensors


def is_convolutional(network: nn.Module) -> bool:
    """A transformer has a convolution too, but only to cut its patches."""
    attends = any("attention" in type(own).__name__.lower() for own in network.modules())
    return not attends and any(isinstance(own, nn.Conv2d) for own in network.modules())


def grad_cam(network: nn.Module, inputs: Sequence[Tensor]) -> Floats | None:
    """For one row, the evidence for the last class over the mean of all.

    The maps are the last that any layer gives with more than one position. None if none does.
    """
    seen: list[torch.Tensor] = []

    def keep(_: nn.Module, __: object, output: object) -> None:
        if isinstance(output, torch.Tensor) and output.ndim == 4 and output[0, 0].numel() > 1:
            seen[:] = [output]

    image, *rest = tensors(inputs, np.zeros(1, int), "cpu")
    with ExitStack() as hooks, torch.enable_grad():
        for module in network.modules():
            hooks.enter_context(module.register_forward_hook(keep))
        (logits,) = network(image.requires_grad_(), *rest)
        if not seen:
            return None
        (slopes,) = torch.autograd.grad(logits[-1] - logits.mean(), seen)
    weighted = (slopes.mean((2, 3), keepdim=True) * seen[0].detach()).sum(1)
    return np.asarray(weighted[0].relu().numpy())
