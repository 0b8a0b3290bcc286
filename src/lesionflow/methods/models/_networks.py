"""The training loop, and scoring, for every network."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn

from lesionflow import hardware
from lesionflow.arrays import Floats, Ints, State, Tensor


def _batch(inputs: Sequence[Tensor], rows: Ints, device: str) -> list[torch.Tensor]:
    return [torch.from_numpy(array[rows]).float().to(device) for array in inputs]


def train(
    build: Callable[[], nn.Module],
    inputs: Sequence[Tensor],
    labels: Ints,
    *,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    seed: int,
) -> State:
    """Minimise cross-entropy with AdamW. The same seed gives the same weights on one machine."""
    device, order = hardware.device(), np.random.default_rng(seed)
    torch.manual_seed(seed)
    network = build().to(device).train()
    optimiser = torch.optim.AdamW(network.parameters(), learning_rate)
    with torch.backends.cudnn.flags(True, deterministic=True):
        for _ in range(epochs):
            shuffled = order.permutation(len(labels))
            for rows in np.split(shuffled, range(batch_size, len(labels), batch_size)):
                truth = torch.from_numpy(labels[rows]).long().to(device)
                loss = nn.functional.cross_entropy(network(*_batch(inputs, rows, device)), truth)
                optimiser.zero_grad()
                loss.backward()  # type: ignore[no-untyped-call]
                optimiser.step()
    return {name: array.cpu().numpy() for name, array in network.state_dict().items()}


def logits(network: nn.Module, weights: State, inputs: Sequence[Tensor]) -> Floats:
    """Scores one row at a time on the CPU, so that no row depends on its batch."""
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    network.eval()
    with torch.inference_mode():
        rows = np.arange(len(inputs[0]))[:, None]
        return torch.cat([network(*_batch(inputs, row, "cpu")) for row in rows]).double().numpy()
