"""Running an extractor over a recipe's samples, computing only what the cache lacks."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from lesionflow import hardware, progress
from lesionflow.arrays import Floats
from lesionflow.digests import digest, file_digest
from lesionflow.errors import UserError
from lesionflow.methods.steps import Extractor, Inputs
from lesionflow.study.cache import Cache

_BATCH_ROWS, _BATCH_BYTES = 64, 2**28


class Extraction:
    def __init__(
        self, step: Extractor, inputs: Callable[[int], Inputs], count: int, cache: Cache
    ) -> None:
        self._step, self._inputs, self._count = step, inputs, count
        self._device, self.computed = hardware.device(), 0
        example = inputs(0)
        files = [file_digest(Path(file)) for file in step.files()]
        own = cache.for_code(type(step).__module__, step.model_dump(mode="json"), files)
        stored = own.remember(
            [array.shape for array in example],
            lambda: {"asset": np.frombuffer(step.asset(example), np.uint8)},
        )
        self.asset = stored["asset"].tobytes()
        self._cache = own.for_code(__name__, self.asset, step.arithmetic(self._device))

    @functools.cached_property
    def _extract(self) -> Callable[[Sequence[Inputs]], Floats]:
        return self._step.load(self.asset, self._device)

    def _batches(self) -> Iterator[list[Inputs]]:
        batch: list[Inputs] = []
        size = 0
        for row in range(self._count):
            batch.append(self._inputs(row))
            size += sum(array.nbytes for array in batch[-1])
            if len(batch) == _BATCH_ROWS or size > _BATCH_BYTES or row == self._count - 1:
                yield batch
                batch, size = [], 0

    def _features(self, batch: list[Inputs]) -> list[Floats]:
        keys = [digest(*inputs) for inputs in batch]
        found = {key: state["row"] for key in keys if (state := self._cache.get(key))}
        missing = {key: inputs for key, inputs in zip(keys, batch, strict=True) if key not in found}
        if missing:
            rows = self._extract(list(missing.values())).astype(np.float32)
            if not np.isfinite(rows).all():
                raise UserError(f"{self._step.method} gave features that are not finite numbers.")
            for key, row in zip(missing, rows, strict=True):
                found[key] = row
                self._cache.put(key, {"row": row})
            self.computed += len(missing)
        return [found[key] for key in keys]

    def rows(self, label: str) -> Iterator[Floats]:
        rows = (row for batch in self._batches() for row in self._features(batch))
        return progress.track(rows, self._count, label)
