"""The training loop, and scoring, for every network and segmenter."""

import copy
import functools
import io
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from lesionflow import hardware
from lesionflow.arrays import Floats, Ints, State, Tensor
from lesionflow.errors import UserError
from lesionflow.methods.features import _openvino
from lesionflow.methods.journal import Journal
from lesionflow.methods.networks.freezing import freeze, split_frozen

CHECKPOINT_SECONDS = 20.0

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""From outputs and targets to a value for each row, or to their mean."""


@dataclass(frozen=True)
class Rows:
    inputs: Sequence[Tensor]
    targets: Tensor
    weights: Floats | None = None


@dataclass(frozen=True)
class Phase:
    name: str
    epochs: int
    optimiser: Callable[[list[nn.Parameter]], Optimizer]
    trained: frozenset[str] | None = None
    """The parameters to train, if not all. What comes before the first is computed only once."""
    cost: float = 1
    """Of one of its epochs, roughly, for the time remaining."""


@dataclass(frozen=True)
class Plan:
    phases: Sequence[Phase]
    batch_size: int
    patience: int | None = None
    """Epochs without a better validation loss that end a phase."""
    plateau: int | None = None
    """Such epochs after which the learning rate is halved."""
    loss: Loss = functools.partial(nn.functional.cross_entropy, reduction="none")  # noqa: RUF009
    schedule: Callable[[float], float] | None = None
    """From the share of a phase that is done to the learning rate."""


@dataclass
class _Progress:
    """With the weights and the optimiser's state, all that an interrupted phase needs."""

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    best: dict[str, torch.Tensor] = field(default_factory=dict)
    stale: int = 0
    finished: bool = False

    def watch(self, loss: float, network: nn.Module) -> None:
        self.stale += 1
        if loss < min(self.validation_loss, default=math.inf):
            self.best, self.stale = copy.deepcopy(network.state_dict()), 0
        self.validation_loss.append(loss)

    def save(self, journal: Journal, network: nn.Module, optimiser: Optimizer) -> None:
        stream, moments = io.BytesIO(), {} if self.finished else optimiser.state_dict()
        torch.save((vars(self), network.state_dict(), moments), stream)
        journal.save(journal.name, stream.getvalue())

    @classmethod
    def resume(cls, journal: Journal, network: nn.Module, optimiser: Optimizer) -> Self:
        if not (stored := journal.load(journal.name)):
            return cls()
        progress, weights, moments = torch.load(io.BytesIO(stored), "cpu", weights_only=True)
        network.load_state_dict(weights)
        if moments:
            optimiser.load_state_dict(moments)
        return cls(**progress)


def mixed_precision(device: str) -> AbstractContextManager[Any]:
    """bf16 where the hardware computes in it. Elsewhere it is slower than fp32."""
    if device == "cuda":
        pays = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        pays = device == "cpu" and _openvino.precision() == "bf16"
    return torch.autocast("cuda" if device == "cuda" else "cpu", torch.bfloat16, pays)


def tensors(arrays: Iterable[Tensor], rows: Ints, device: str) -> list[torch.Tensor]:
    """Pixels travel to the device in their compact type. Only class numbers stay whole."""
    taken = (torch.from_numpy(array[rows]) for array in arrays)
    compact = (own.float() if own.dtype == torch.float64 else own for own in taken)
    return [
        own.to(device) if own.dtype == torch.int64 else own.to(device).float() for own in compact
    ]


def _batches(order: Ints, size: int) -> list[Ints]:
    """Of nearly equal sizes, since batch norm learns nothing sound from a last row or two."""
    return np.array_split(order, math.ceil(len(order) / size))


def _losses(network: nn.Module, rows: Rows, order: Ints, plan: Plan) -> Iterator[torch.Tensor]:
    device, weights = hardware.device(), [] if rows.weights is None else [rows.weights]
    for batch in _batches(order, plan.batch_size):
        targets, *weight = tensors([rows.targets, *weights], batch, device)
        with mixed_precision(device):
            outputs = network(*tensors(rows.inputs, batch, device))
        loss = plan.loss(outputs.float(), targets)
        if weight and loss.shape[:1] != weight[0].shape:
            raise UserError("class-weights needs a loss for each row, as with reduction='none'.")
        yield (loss.reshape(len(batch), -1).mean(1) * weight[0] if weight else loss).mean()


def _mean(losses: Iterable[torch.Tensor]) -> float:
    mean = torch.stack(list(losses)).mean().item()
    if not math.isfinite(mean):
        raise UserError("The loss is not a finite number. Lower the learning rate.")
    return mean


def _epoch(
    network: nn.Module,
    optimiser: Optimizer,
    rows: Rows,
    plan: Plan,
    seed: Sequence[int],
    journal: Journal,
    span: tuple[float, float],
) -> float:
    # Each epoch has a seed of its own, so a checkpoint needs no generator's state.
    rng = np.random.default_rng(seed)
    values: list[torch.Tensor] = []
    torch.manual_seed(rng.integers(2**63))
    network.train()
    for module in network.modules():
        own = [parameter.requires_grad for parameter in module.parameters()]
        if own and not any(own):
            module.eval()  # frozen batch norm keeps its statistics
    steps = math.ceil(len(rows.targets) / plan.batch_size)
    for loss in _losses(network, rows, rng.permutation(len(rows.targets)), plan):
        done = float(np.interp(len(values) + 1, (0, steps), span))
        if plan.schedule:
            for group in optimiser.param_groups:
                group["lr"] = plan.schedule(done)
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        values.append(loss.detach())
        journal.report(done)
    return _mean(values)


def _run_phase(
    network: nn.Module,
    data: Callable[[], tuple[nn.Module, Rows, Rows | None]],
    phase: Phase,
    plan: Plan,
    seed: Sequence[int],
    journal: Journal,
) -> None:
    """`data` gives the part of the network to run, with its inputs. A finished phase needs none."""
    optimiser = phase.optimiser([own for own in network.parameters() if own.requires_grad])
    state, saved = _Progress.resume(journal, network, optimiser), time.monotonic()
    while not state.finished:
        (part, fitted, watched), epoch = data(), len(state.loss)
        span = epoch / phase.epochs, (epoch + 1) / phase.epochs
        state.loss.append(_epoch(part, optimiser, fitted, plan, [*seed, epoch], journal, span))
        if watched:
            with torch.no_grad():
                order = np.arange(len(watched.targets))
                state.watch(_mean(_losses(part.eval(), watched, order, plan)), network)
        if plan.plateau and state.stale and state.stale % plan.plateau == 0:
            for group in optimiser.param_groups:
                group["lr"] /= 2
        state.finished = epoch + 1 == phase.epochs or state.stale == plan.patience
        if state.finished and state.best:
            network.load_state_dict(state.best)
            state.best = {}
        if state.finished or time.monotonic() - saved >= CHECKPOINT_SECONDS:
            state.save(journal, network, optimiser)
            saved = time.monotonic()
    for curve, values in (("loss", state.loss), ("validation_loss", state.validation_loss)):
        if values:
            journal.curves[f"{journal.name}.{curve}"] = [round(value, 6) for value in values]


def _through(frozen: nn.Module | None, rows: Rows | None, journal: Journal) -> Any:
    """The rows as they come out of the frozen layers."""
    if frozen is None or rows is None:
        return rows
    device, outputs = hardware.device(), None
    with torch.no_grad(), mixed_precision(device):
        for batch in _batches(np.arange(len(rows.targets)), 32):
            found = frozen.eval()(*tensors(rows.inputs, batch, device)).float().cpu().numpy()
            if outputs is None:
                outputs = np.empty((len(rows.targets), *found.shape[1:]), np.float32)
            outputs[batch] = found
            journal.report((batch[-1] + 1) / len(outputs))
    return replace(rows, inputs=[outputs])  # type: ignore[list-item]


def train(
    network: nn.Module,
    fitted: Rows,
    watched: Rows | None,
    plan: Plan,
    seed: int,
    journal: Journal,
) -> State:
    """Train in place. With `watched` rows, each phase ends on the weights that did best on them.

    The same seed gives the same weights on one machine, whether or not the run was interrupted.
    """
    network.to(hardware.device())
    phases = [phase for phase in plan.phases if phase.epochs]
    shared, rest = None, network
    if phases and all(phase.trained for phase in phases):
        freeze(network, frozenset().union(*(phase.trained or () for phase in phases)))
        shared, rest = split_frozen(network)
    costs = [0, 0 if shared is None else 3, *(phase.epochs * phase.cost for phase in phases)]
    edges, quiet = np.cumsum(costs) / sum(costs), Journal()

    @functools.cache
    def common() -> tuple[Rows, Rows | None]:
        first = journal.part("", *edges[:2])
        return _through(shared, fitted, first), _through(shared, watched, quiet)

    def data(phase: Phase) -> tuple[nn.Module, Rows, Rows | None]:
        frozen, part = split_frozen(rest) if phase.trained else (None, rest)
        return part, _through(frozen, common()[0], quiet), _through(frozen, common()[1], quiet)

    with torch.backends.cudnn.flags(True, deterministic=True):
        for position, phase in enumerate(phases):
            if phase.trained:
                freeze(network, phase.trained)
            own = journal.part(phase.name, *edges[position + 1 : position + 3])
            once = functools.cache(functools.partial(data, phase))
            _run_phase(rest, once, phase, plan, (seed, position), own)
    network.cpu().eval()
    return {name: array.contiguous().numpy() for name, array in network.state_dict().items()}


def restored(network: nn.Module, weights: State) -> Any:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network.eval()


def norm_statistics(network: nn.Module, inputs: Sequence[Tensor]) -> State:
    """Each batch norm's mean and variance over these rows. Dropout stays off, as in scoring."""
    for module in network.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.train().reset_running_stats()
            module.momentum = None  # a plain mean over the batches
    # Shuffled, since files come sorted by class and a batch's variance would then be too small.
    with torch.no_grad():
        for batch in _batches(np.random.default_rng(0).permutation(len(inputs[0])), 64):
            network(*tensors(inputs, batch, "cpu"))
    weights = network.state_dict().items()
    return {name: array.numpy() for name, array in weights if ".running_" in name}


def outputs(network: Callable[..., torch.Tensor], inputs: Sequence[Tensor]) -> Floats:
    """One row at a time on the CPU, so that no row depends on its batch."""

    def score(row: Ints) -> Floats:
        with torch.inference_mode():
            return network(*tensors(inputs, row, "cpu")).numpy()

    return np.concatenate([score(row) for row in np.arange(len(inputs[0]))[:, None]])
