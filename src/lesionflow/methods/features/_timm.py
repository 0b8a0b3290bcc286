"""Loading a timm network, to export it to ONNX or to run it on a GPU."""

import functools
import io
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn

from lesionflow.arrays import Floats
from lesionflow.errors import UserError
from lesionflow.methods.networks.pretrained import input_statistics, pretrained

# GPU kernels are chosen by batch size, so every batch is padded to this one.
_GPU_BATCH = 64


class Embedding(nn.Module):
    """From views on a scale of 0 to 255 to features."""

    def __init__(self, name: str, weights: str | None, shape: Sequence[int], flatten: bool) -> None:
        super().__init__()
        channels = 3 if shape[0] == 1 else shape[0]
        self.network, self.flatten = pretrained(name, weights, channels, shape[-1]), flatten
        self.mean, self.deviation = map(nn.Buffer, input_statistics(self.network, channels))
        self.eval()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        maps = self.network.forward_features((images - self.mean) / self.deviation)
        if self.flatten:
            return torch.flatten(maps, 1)
        pooled: torch.Tensor = self.network.forward_head(maps, pre_logits=True)
        if not isinstance(maps, torch.Tensor) or maps.ndim != 3:
            return pooled
        patches = maps[:, getattr(self.network, "num_prefix_tokens", 0) :]
        return torch.cat([pooled, patches.mean(1), patches.std(1)], 1)


def to_onnx(
    name: str, weights: str | None, shapes: Sequence[tuple[int, ...]], flatten: bool
) -> bytes:
    if len(set(shapes)) > 1:
        raise UserError(f"The views given to '{name}' must be of one size, but are {shapes}.")
    network, example = Embedding(name, weights, shapes[0], flatten), torch.zeros(1, *shapes[0])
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


def embedder(
    name: str, weights: str | None, flatten: bool, device: str
) -> Callable[[Floats], Floats]:
    """In full precision, so that a model trained on a GPU predicts the same on a CPU."""
    network = functools.cache(lambda shape: Embedding(name, weights, shape, flatten).to(device))

    def embed(images: Floats) -> Floats:
        parts = []
        with torch.inference_mode(), torch.backends.cudnn.flags(True, allow_tf32=False):
            for batch in torch.split(torch.from_numpy(images), _GPU_BATCH):
                padded = torch.zeros(_GPU_BATCH, *batch.shape[1:], device=device)
                padded[: len(batch)] = batch
                parts.append(network(images.shape[1:])(padded)[: len(batch)].cpu().numpy())
        return np.concatenate(parts)

    return embed
