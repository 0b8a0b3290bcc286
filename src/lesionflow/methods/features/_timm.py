"""Loading a timm network, to export it to ONNX or to run it on a GPU."""

import functools
import io
import warnings
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import torch
from torch import nn
from torch.nn.functional import interpolate

from lesionflow.arrays import Floats
from lesionflow.errors import UserError
from lesionflow.methods.networks.pretrained import input_statistics, pretrained

# GPU kernels are chosen by batch size, so every batch is padded to this one.
_GPU_BATCH = 64

Output = Literal["pooled", "flat"] | tuple[int, ...]
"""The final map, pooled or flattened; or these layers' maps, as down by across by channels."""


class Embedding(nn.Module):
    """From views on a scale of 0 to 255 to features."""

    def __init__(
        self, name: str, weights: str | None, shape: Sequence[int], output: Output
    ) -> None:
        super().__init__()
        channels = 3 if shape[0] == 1 else shape[0]
        self.network, self.output = pretrained(name, weights, channels, shape[-1]), output
        self.mean, self.deviation = map(nn.Buffer, input_statistics(self.network, channels))
        self.eval()

    def _patches(self, images: torch.Tensor, layers: tuple[int, ...]) -> torch.Tensor:
        first, *rest = self.network.forward_intermediates(
            images, indices=list(layers), norm=True, stop_early=True, intermediates_only=True
        )
        grid = first.shape[2:]
        rest = [own if own.shape[2:] == grid else interpolate(own, grid) for own in rest]
        return torch.cat([first, *rest], 1).permute(0, 2, 3, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        images = (images - self.mean) / self.deviation
        if isinstance(self.output, tuple):
            return self._patches(images, self.output)
        maps = self.network.forward_features(images)
        if self.output == "flat":
            return torch.flatten(maps, 1)
        pooled: torch.Tensor = self.network.forward_head(maps, pre_logits=True)
        if not isinstance(maps, torch.Tensor) or maps.ndim != 3:
            return pooled
        patches = maps[:, getattr(self.network, "num_prefix_tokens", 0) :]
        return torch.cat([pooled, patches.mean(1), patches.std(1)], 1)


def to_onnx(
    name: str, weights: str | None, shapes: Sequence[tuple[int, ...]], output: Output
) -> bytes:
    if len(set(shapes)) > 1:
        raise UserError(f"The views given to '{name}' must be of one size, but are {shapes}.")
    network, example = Embedding(name, weights, shapes[0], output), torch.zeros(1, *shapes[0])
    stream = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            # The tracing exporter takes a second where the default one takes over ten.
            torch.onnx.export(network, (example,), stream, dynamo=False)  # type: ignore[arg-type]
        except (RuntimeError, AssertionError, AttributeError) as error:
            layers = f" up to layers {list(output)}" if isinstance(output, tuple) else ""
            raise UserError(
                f"'{name}' does not run{layers} on views of {shapes[0][-1]} pixels "
                f"({error!s:.200}). "
                f"It was trained at {network.network.pretrained_cfg['input_size'][-1]}."
            ) from error
    return stream.getvalue()


def embedder(
    name: str, weights: str | None, output: Output, device: str
) -> Callable[[Floats], Floats]:
    """In full precision, so that a model trained on a GPU predicts the same on a CPU."""
    network = functools.cache(lambda shape: Embedding(name, weights, shape, output).to(device))

    def embed(images: Floats) -> Floats:
        parts = []
        with torch.inference_mode(), torch.backends.cudnn.flags(True, allow_tf32=False):
            for batch in torch.split(torch.from_numpy(images), _GPU_BATCH):
                padded = torch.zeros(_GPU_BATCH, *batch.shape[1:], device=device)
                padded[: len(batch)] = batch
                parts.append(network(images.shape[1:])(padded)[: len(batch)].cpu().numpy())
        return np.concatenate(parts)

    return embed
