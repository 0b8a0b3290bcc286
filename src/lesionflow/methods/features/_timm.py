"""Loading a timm network, to export it to ONNX or to run it on a GPU."""

import functools
import inspect
import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import timm
import torch
from torch import nn

from lesionflow.arrays import Floats
from lesionflow.errors import UserError

# GPU kernels are chosen by batch size, so every batch is padded to this one.
_GPU_BATCH = 64


class Embedding(nn.Module):
    """From grey images on a scale of 0 to 255 to pooled features."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        mean, deviation = (network.pretrained_cfg[key] for key in ("mean", "std"))
        self.mean = nn.Buffer(255 * torch.tensor(mean).view(1, -1, 1, 1))
        self.deviation = nn.Buffer(255 * torch.tensor(deviation).view(1, -1, 1, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        maps = self.network.forward_features((images - self.mean) / self.deviation)
        pooled: torch.Tensor = self.network.forward_head(maps, pre_logits=True)
        if not isinstance(maps, torch.Tensor) or maps.ndim != 3:
            return pooled
        patches = maps[:, getattr(self.network, "num_prefix_tokens", 0) :]
        return torch.cat([pooled, patches.mean(1), patches.std(1)], 1)


def load(name: str, weights: str | None, size: int) -> Embedding:
    if not timm.is_model(name):
        similar = timm.list_models(f"{name[:6]}*", pretrained=True)[:5]
        hint = f" Names that start alike: {', '.join(similar)}." if similar else ""
        raise UserError(f"timm has no model '{name}'.{hint}")
    try:
        with torch.device("meta"):
            family = type(timm.create_model(name))
        sized = any("img_size" in inspect.signature(own).parameters for own in family.__mro__[:-1])
        options: dict[str, Any] = {"img_size": size} if sized else {}
        if weights:
            options["pretrained_cfg_overlay"] = {"file": weights, "custom_load": False}
        network = timm.create_model(name, pretrained=True, num_classes=0, **options)
    except Exception as error:  # the hub, torch and safetensors each raise their own types
        cause = " ".join(str(error).split())[:300]
        remedy = (
            f"Check that {weights} holds this network's state dict."
            if weights
            else "Connect to huggingface.co once, or set `weights` to a local file of them."
        )
        raise UserError(f"Could not load the weights of '{name}' ({cause}). {remedy}") from error
    return Embedding(network).eval()


def to_onnx(name: str, weights: str | None, shapes: Sequence[tuple[int, ...]]) -> bytes:
    if len(set(shapes)) > 1:
        raise UserError(f"The views given to '{name}' must be of one size, but are {shapes}.")
    network, example = load(name, weights, shapes[0][-1]), torch.zeros(1, *shapes[0])
    stream = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            # The tracing exporter takes a second where the default one takes over ten.
            torch.onnx.export(network, (example,), stream, dynamo=False)  # type: ignore[arg-type]
        except (RuntimeError, AssertionError) as error:
            raise UserError(
                f"'{name}' does not run on views of {shapes[0][-1]} pixels ({error!s:.200}). "
                f"It was trained at {network.network.pretrained_cfg['input_size'][-1]}."
            ) from error
    return stream.getvalue()


def embedder(name: str, weights: str | None, device: str) -> Callable[[Floats], Floats]:
    """In full precision, so that a model trained on a GPU predicts the same on a CPU."""
    network = functools.cache(lambda size: load(name, weights, size).to(device))

    def embed(images: Floats) -> Floats:
        parts = []
        with torch.inference_mode(), torch.backends.cudnn.flags(True, allow_tf32=False):
            for batch in torch.split(torch.from_numpy(images), _GPU_BATCH):
                padded = torch.zeros(_GPU_BATCH, *batch.shape[1:], device=device)
                padded[: len(batch)] = batch
                parts.append(network(images.shape[-1])(padded)[: len(batch)].cpu().numpy())
        return np.concatenate(parts)

    return embed
