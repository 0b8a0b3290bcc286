"""The kinds of step, and how a method's name finds its class.

A step is its typed params plus its behaviour, and never changes. What it learns is a `State` of
plain arrays, so a bundle needs no pickle. The method `shape-contrast` of the kind `Extractor` is
`STEP` in `features/shape_contrast.py`. Checking params imports that module, so a method imports
its slow libraries inside the functions that use them.
"""

import importlib
import pkgutil
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, Field, SerializeAsAny

from lesionflow.arrays import Floats, Ints, Mask, State, Tensor
from lesionflow.errors import suggest
from lesionflow.methods.data import Batch, Blocks, Sample, Scan, Synthetic, Training
from lesionflow.schema import Section, listed

Inputs = tuple[Tensor, ...]
"""Everything that one sample's features depend on."""


class Step(Section):
    package: ClassVar[str]
    method: str

    @classmethod
    def methods(cls) -> list[str]:
        modules = pkgutil.iter_modules([str(Path(__file__).parent / cls.package)])
        return [module.name.replace("_", "-") for module in modules if module.name[0] != "_"]

    @classmethod
    def named(cls, given: Any) -> Self:
        """Build a step from a method's name, or from a mapping with `method` and its params."""
        if isinstance(given, cls):
            return given
        params = {"method": given} if isinstance(given, str) else given
        if not isinstance(params, dict) or "method" not in params:
            raise ValueError(
                f"expected a method's name, or a mapping with `method`, but found {given!r}. "
                + suggest("", cls.methods())
            )
        method = str(params["method"])
        if method not in cls.methods():
            raise ValueError(f"unknown method '{method}'. {suggest(method, cls.methods())}")
        module = f"lesionflow.methods.{cls.package}.{method.replace('-', '_')}"
        step: Self = importlib.import_module(module).STEP.model_validate(params)
        return step

    def files(self) -> list[str]:
        """The user's files that this step reads, so that editing one reruns it."""
        return []

    def views_used(self) -> tuple[str, ...]:
        return ()

    def parts(self) -> tuple["Step", ...]:
        """The steps among its params, whose code it runs."""
        return ()


class MaskMethod(Step):
    package = "masks"
    outlined: ClassVar[bool] = False
    """Whether the region is the expert's outline. No other method ever sees that outline."""

    detects: ClassVar[bool] = False
    """Whether the method looks for the lesion, and so is scored against the expert's outline."""

    def find(self, scan: Scan) -> Mask | None:
        """The region of an image that comes without one; None stands for the whole image."""
        return None


class Augmentation(Step):
    package = "augment"

    @abstractmethod
    def plan(self, labels: Ints, folds: Ints) -> list[Synthetic]:
        """Samples to make from the training rows that have these labels and folds."""

    @abstractmethod
    def make(self, parents: Sequence[Scan], draws: Sequence[float]) -> Scan: ...


class Filter(Step):
    package = "filters"
    simulated: ClassVar[bool] = False
    """Whether it spoils images for an experiment, and so is left out of prediction."""

    @abstractmethod
    def apply(self, view: Floats) -> Floats:
        """Channels by height by width, in float32. The same view gives the same result."""


Filters = Annotated[
    tuple[Annotated[SerializeAsAny[Filter], BeforeValidator(Filter.named)], ...],
    BeforeValidator(listed),
]


class Transform(Step):
    package = "transforms"
    then: Filters = Field(
        (), description="Filters to apply to the view, in order", exclude_if=lambda own: not own
    )

    @abstractmethod
    def apply(self, scan: Scan) -> Tensor:
        """Channels by height by width on a scale of 0 to 255, the same shape for every scan."""

    def parts(self) -> tuple[Step, ...]:
        return self.then

    def view(self, scan: Scan, *, simulate: bool = True) -> Tensor:
        view = self.apply(scan)
        for step in self.then:
            if simulate or not step.simulated:
                view = step.apply(view.astype(np.float32))
        # Half precision is finer than a grey level, and halves what a study stores.
        return view.astype(np.float16) if self.then else view


class Extractor(Step):
    package = "features"

    @abstractmethod
    def inputs(self, sample: Sample) -> Inputs: ...

    def asset(self, example: Inputs) -> bytes:
        """Frozen weights, for inputs shaped like `example`. They travel in the bundle."""
        return b""

    def arithmetic(self, device: str) -> str:
        """Names whatever about this machine changes the features, to keep cache entries apart."""
        return ""

    def describe(self, scan: Scan) -> dict[str, str]:
        """Words about the region, to show beside a prediction."""
        return {}

    @abstractmethod
    def load(self, asset: bytes, device: str) -> Callable[[Sequence[Inputs]], Floats]:
        """A function from samples to rows of features, none affected by the other samples."""


class Selector(Step):
    package = "selection"

    @abstractmethod
    def fit(self, training: Training) -> State: ...

    @abstractmethod
    def apply(self, state: State, blocks: Blocks) -> Blocks: ...


class Resampler(Step):
    package = "resampling"

    @abstractmethod
    def resample(self, training: Training, seed: int) -> Training: ...


class Model(Step):
    package = "models"
    threadsafe: ClassVar[bool] = True
    """Whether several fits can share a process without disturbing each other's results."""

    @abstractmethod
    def fit(self, training: Training, seed: int) -> State: ...

    @abstractmethod
    def scores(self, state: State, batch: Batch) -> Floats:
        """One logit per class. Calibration turns them into probabilities."""
