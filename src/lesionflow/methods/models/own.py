"""A model from the user's own file."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from lesionflow.arrays import State
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.models import _network as shared
from lesionflow.methods.steps import NotPortable, Rebalance, Scorer


class Own(shared.Trained):
    """A torch module or a scikit-learn estimator of yours, named as in `my_models.py:Net`.

    An estimator ignores the params from `epochs` on.
    """

    options: dict[str, Any] = Field({}, description="Keyword arguments to build it with")
    epochs: shared.Epochs = 30
    batch_size: shared.BatchSize = 16
    learning_rate: shared.LearningRate = 1e-3
    patience: shared.Patience = 10
    plateau: shared.Plateau = None

    @field_validator("method")
    @classmethod
    def _names_an_object(cls, given: str) -> str:
        if not re.fullmatch(r".+\.py:[^\W\d]\w*", given):
            raise ValueError(f"expected a file and a name, as in my_models.py:Net, not '{given}'.")
        return given

    def files(self) -> list[str]:
        return [self.method.rpartition(":")[0]]

    def views_among(self, offered: Sequence[str]) -> tuple[str, ...]:
        return tuple(offered)

    def fit_rebalanced(self, training: Training, rebalance: Rebalance, seed: int) -> State:
        from lesionflow.methods.models import _own_estimator, _own_file

        with _own_file.blamed(self.method):
            made = _own_file.built(self.method, self.options, training, seed)
            if hasattr(made, "fit") and not hasattr(made, "forward"):
                return _own_estimator.fit(made, rebalance(training), seed)
            from lesionflow.methods.models import _own_module

            return _own_module.fit(self, made, training, rebalance, seed)

    def scorer(self, state: State) -> Scorer:
        from lesionflow.methods.models import _own_estimator, _own_file

        if isinstance(state, _own_file.Live):
            return _own_file.blamed(self.method)(state.scorer)
        if "skops" in state:
            return _own_estimator.scorer(state)
        from lesionflow.methods.models import _own_module

        return _own_module.scorer(state)

    def exported(self, state: State, example: Batch) -> State:
        from lesionflow.methods.models._own_file import Live

        assert isinstance(state, Live)
        try:
            exported = {**state, **state.export(example)}
            same = np.allclose(self.scorer(exported)(example), state.scorer(example), 1e-3, 1e-4)
        except Exception as error:  # torch, ONNX, OpenVINO and skops each raise their own types
            cause = " ".join(str(error).split())[:300]
            raise NotPortable(f"it could not be stored without its code ({cause}).") from error
        if not same:
            raise NotPortable("stored without its code, it gives other scores.")
        return exported


STEP = Own
