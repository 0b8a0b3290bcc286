"""A training step of the wavelet network, beside the same network on ptwt and with max pooling.

    python benchmarks/wavelet_cnn.py [--threads 1] [--size 224] [--device cpu]

Needs ptwt, which is not a dependency. The networks take turns, and each figure is a median. One
CPU thread is timed in CPU time, which other work on the machine disturbs less than the clock.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable

import ptwt
import pywt
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from lesionflow.methods.networks.wavelet_cnn import WaveletCnn
from measuring import machine

WARM_UP = 2


class PtwtPool(nn.Module):
    """Cuts the periodized band from ptwt's periodic one, as ptwt has no such mode. Even sides only.

    For some wavelets the two lie a pixel apart. Aligning them costs a copy that a user of ptwt
    would not make, so it is done to compare outputs and left out of the timing.
    """

    def __init__(self, wavelet: str) -> None:
        super().__init__()
        self.wavelet = pywt.Wavelet(wavelet)
        self.aligned = True

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        height, width = maps.shape[2:]
        start, odd = divmod(self.wavelet.dec_len // 2 - 1, 2)
        if odd and self.aligned:
            maps = maps.roll((-1, -1), (2, 3))
        low = ptwt.wavedec2(maps, self.wavelet, level=1, mode="periodic")[0]
        return low[..., start : start + height // 2, start : start + width // 2]


class Plain(nn.Module):
    """The network in torch's own layers, starting from the weights of `like`."""

    def __init__(self, like: WaveletCnn, pool: nn.Module) -> None:
        super().__init__()
        like = copy.deepcopy(like)
        self.layers = nn.Sequential()
        for block in like.blocks:
            self.layers.extend([block.convolution, block.norm, nn.ReLU(inplace=True), pool])
        self.layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), like.head])

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.layers(pixels / 255)


def stepper(network: nn.Module, pixels: torch.Tensor) -> Callable[[], float]:
    optimiser = torch.optim.Adam(network.parameters(), 1e-3, weight_decay=1e-4)
    labels = torch.arange(len(pixels), device=pixels.device) % 2

    def step() -> float:
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(pixels), labels).backward()
        optimiser.step()
        # Reading a new weight waits for a GPU to finish.
        return next(network.parameters()).sum().item()

    return step


def logits(network: nn.Module, pixels: torch.Tensor) -> torch.Tensor:
    """In training mode, with the same dropout on every call."""
    torch.manual_seed(0)
    return network(pixels).detach()


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a training step of the wavelet network.")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--size", type=int, default=224, help="pixels a side, a multiple of 8")
    parser.add_argument("--device", choices=("cpu", "cuda", "mps"), default="cpu")
    parser.add_argument("--wavelet", default="sym2")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--steps", type=int, default=7)
    options = parser.parse_args()
    if options.size % 8:
        parser.error(f"--size must be a multiple of 8, but found {options.size}")
    torch.set_num_threads(options.threads)
    threadpool_limits(options.threads)
    torch.backends.cudnn.allow_tf32 = False
    alone = options.threads == 1 and options.device == "cpu"
    clock = time.process_time if alone else time.perf_counter

    torch.manual_seed(0)
    pixels = 255 * torch.rand(options.batch, 1, options.size, options.size).to(options.device)
    ours, ours_max = WaveletCnn(1, 2, pooling=options.wavelet), WaveletCnn(1, 2, pooling="max")
    pool = PtwtPool(options.wavelet)
    peer, plain_max = Plain(ours, pool), Plain(ours_max, nn.MaxPool2d(2))
    networks = {
        f"ours, {options.wavelet}": ours,
        "ptwt": peer,
        "ours, max": ours_max,
        "torch, max": plain_max,
    }
    steps = {name: stepper(net.to(options.device), pixels) for name, net in networks.items()}
    print(f"{machine()}, torch {torch.__version__}, {vars(options)}")
    for name, first, second in (("ptwt", ours, peer), ("torch, max", ours_max, plain_max)):
        found, expected = logits(first, pixels), logits(second, pixels)
        gap, largest = (found - expected).abs().max(), expected.abs().max()
        print(f"largest difference from {name}: {gap:.1e}, in logits up to {largest:.1f}")

    pool.aligned = False
    seconds: dict[str, list[float]] = {name: [] for name in networks}
    for _ in range(WARM_UP + options.steps):
        for name, step in steps.items():
            start = clock()
            step()
            seconds[name].append(clock() - start)
    medians = [statistics.median(times[WARM_UP:]) for times in seconds.values()]
    for name, median in zip(networks, medians, strict=True):
        print(f"{name:12}{1000 * median:8.1f} ms {median / medians[0]:6.2f} times the first")


if __name__ == "__main__":
    main()
