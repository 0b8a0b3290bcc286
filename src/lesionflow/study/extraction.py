"""Running an extractor over a recipe's samples, computing only what the cache lacks."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from lesionflow import hardware
from lesionflow.arrays import Floats
from lesionflow.digests import digest, file_digest
from lesionflow.errors import UserError
from lesionflow.methods.steps import Extractor, Inputs
from lesionflow.study.cache import Cache

_BATCH_BYTES = 2**28


class Extraction:
    def __init__(self, step: Extractor, example: Inputs, cache: Cache) -> None:
        self._step, self._device, self.computed = step, hardware.device(), 0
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

    def features(self, batch: Sequence[Inputs]) -> list[Floats]:
        keys = [digest(*inputs) for inputs in batch]
        found = {key: state["row"] for key in keys if (state := self._cache.get(key))}
        missing = {key: inputs for key, inputs in zip(keys, batch, strict=True) if key not in found}
        if missing:
            rows = self._extract(list(missing.values())).astype(self._step.kept_as)
            if not np.isfinite(rows).all():
                raise UserError(f"{self._step.method} gave features that are not finite numbers.")
            for key, row in zip(missing, rows, strict=True):
                found[key] = row
                self._cache.put(key, {"row": row})
            self.computed += len(missing)
        return [found[key] for key in keys]

    def rows(self, samples: Iterable[Inputs]) -> Iterator[Floats]:
        batches = hardware.in_batches(samples, lambda own: sum(a.nbytes for a in own), _BATCH_BYTES)
        return (row for batch in batches for row in self.features(batch))
