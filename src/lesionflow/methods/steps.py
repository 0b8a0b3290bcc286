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
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, SerializeAsAny

from lesionflow.arrays import Floats, Ints, Mask, State, Tensor
from lesionflow.errors import suggest
from lesionflow.methods.data import Batch, Blocks, Pool, Sample, Scan, Synthetic, Training
from lesionflow.methods.windows import Candidate, Lesson, Window, region_share
from lesionflow.schema import Section, listed

Inputs = tuple[Tensor, ...]
"""Everything that one sample's features depend on."""

Columns = dict[str, Ints]
"""Some columns of each block."""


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
        if ".py" in method and "own" in cls.methods():  # as in my_models.py:Net
            method = "own"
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

    def with_parts(self) -> list["Step"]:
        return [self, *(step for own in self.parts() for step in own.with_parts())]


class MaskMethod(Step):
    package = "masks"
    outlined: ClassVar[bool] = False
    """Whether the region is the expert's outline. No other method ever sees that outline."""

    detects: ClassVar[bool] = False
    """Whether the method looks for the lesion, and so is scored against the expert's outline."""

    def find(self, scan: Scan) -> Mask | None:
        """The region of an image that comes without one; None stands for the whole image."""
        return None


Encode = Callable[[Sequence[Inputs]], Sequence[Tensor]]


def unencoded(samples: Sequence[Inputs]) -> list[Tensor]:
    return [view for (view,) in samples]


class Segmenter(MaskMethod):
    """A mask method that learns from the study's outlines, at a size of its own."""

    detects = True
    pools_folds: ClassVar[bool] = False
    """Whether the final segmenter is the folds' together, each state nested under a name."""

    def encoder(self) -> "Extractor | None":
        """The frozen network that its views go through, if any. Its results are cached."""
        return None

    @abstractmethod
    def lessons(self, scan: Scan) -> list[Lesson]:
        """What it learns from an image, whose region is its outline or None if it is normal.

        Every image gives as many, and the first is of the image as it is.
        """

    @abstractmethod
    def fit(self, training: Training, outlines: Floats) -> State:
        """From the lessons' encoded views, named `image`, which may stay on disk until indexed."""

    @abstractmethod
    def search(
        self, state: State, encode: Encode, *, simulate: bool
    ) -> Callable[[Scan], Candidate]:
        """A function from an image to its most likely lesion."""

    def least_confidence(self, normals: Floats) -> float:
        """What a candidate must exceed, given the confidence on normal images that it never saw."""
        return 0.0


class Augmentation(Step):
    package = "augment"

    @abstractmethod
    def plan(self, pool: Pool) -> list[Synthetic]:
        """Samples to make. A sample's parents must all be of one class and in one fold."""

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
    outline: bool = Field(
        False, description="Add the region as a last channel", exclude_if=lambda own: not own
    )

    @abstractmethod
    def window(self, scan: Scan) -> Window:
        """The part of the image that the view spans."""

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
        if self.outline:
            share = region_share(scan.region_or_all(), self.window(scan), view.shape[-1])
            view = np.concatenate([view, share[None]])
        # Half precision is finer than a grey level, and halves what a study stores.
        return view.astype(np.float16) if self.then else view


class Extractor(Step):
    package = "features"
    kept_as: ClassVar[type[np.floating[Any]]] = np.float32
    gives_patches: ClassVar[bool] = False
    """Whether a row is patches down by across by channels, with the region's share last."""

    @abstractmethod
    def inputs(self, sample: Sample) -> Inputs: ...

    def asset(self, example: Inputs) -> bytes:
        """Frozen weights, for inputs shaped like `example`. They travel in the bundle."""
        return b""

    def arithmetic(self, device: str) -> str:
        """Names whatever about this machine changes the features, to keep cache entries apart."""
        return ""

    def names(self) -> tuple[str, ...]:
        """One for each feature, if they have names."""
        return ()

    def describe(self, scan: Scan) -> dict[str, str]:
        """Words about the region, to show beside a prediction."""
        return {}

    @abstractmethod
    def load(self, asset: bytes, device: str) -> Callable[[Sequence[Inputs]], Floats]:
        """A function from samples to rows of features, none affected by the other samples."""


class Learned(NamedTuple):
    blocks: Callable[[], Blocks]
    """Gives the training rows, as the next selector is to see them."""
    state: Callable[[Columns | None], State]
    """Takes the columns that the next selector turned out to use, if it does not use all."""


class Selector(Step):
    package = "selection"
    streams: ClassVar[bool] = False
    """Whether it reads blocks only by `shape` and indexing, so that they can stay on disk."""
    takes_patches: ClassVar[bool] = False
    """Whether it reduces blocks of patches to rows of features."""
    plotted: ClassVar[bool] = False
    """Whether its first two columns are worth a scatter plot."""

    @abstractmethod
    def fit(self, training: Training) -> State: ...

    @abstractmethod
    def apply(self, state: State, blocks: Blocks) -> Blocks: ...

    def learn(self, training: Training) -> Learned:
        state = self.fit(training)
        return Learned(lambda: self.apply(state, training.batch.blocks), lambda _: state)

    def columns_used(self, state: State) -> Columns | None:
        return None

    def patch_maps(self, state: State, blocks: Blocks) -> Blocks:
        """For each block of patches, how much each looks like a lesion of the positive class."""
        return {}

    def importance(self, state: State, after: Blocks) -> Blocks:
        """Of each input column, given that of each output column. Empty where it is unknown."""
        return {}


class Resampler(Step):
    package = "resampling"
    makes_rows: ClassVar[bool] = True

    @abstractmethod
    def resample(self, training: Training, seed: int) -> Training: ...


Rebalance = Callable[[Training], Training]
Scorer = Callable[[Batch], Floats]


def rebalancer(resampler: Resampler | None, seed: int) -> Rebalance:
    return partial(resampler.resample, seed=seed) if resampler else lambda same: same


class Model(Step):
    package = "models"
    threadsafe: ClassVar[bool] = True
    """Whether several fits can share a process. A network gets a process, or a GPU, to itself."""

    @abstractmethod
    def fit(self, training: Training, seed: int) -> State: ...

    @abstractmethod
    def scores(self, state: State, batch: Batch) -> Floats:
        """One logit per class. Calibration turns them into probabilities."""

    def fit_rebalanced(self, training: Training, rebalance: Rebalance, seed: int) -> State:
        return self.fit(rebalance(training), seed)

    def scorer(self, state: State) -> Scorer:
        """For scoring many batches, with the model loaded once."""
        return partial(self.scores, state)

    def views_among(self, offered: Sequence[str]) -> tuple[str, ...]:
        """Those of the recipe's views that it is to be given."""
        return self.views_used()

    def exported(self, state: State, example: Batch) -> State:
        """The state for the bundle. Raises `NotPortable` if it cannot do without code."""
        return state

    def in_words(self, state: State, features: Sequence[str], classes: Sequence[str]) -> list[str]:
        """What it learned, in words for the report."""
        return []


class SplittingModel(Model):
    """A model that holds some of its training rows out, and so rebalances only the rest."""

    @abstractmethod
    def fit_rebalanced(self, training: Training, rebalance: Rebalance, seed: int) -> State: ...

    @abstractmethod
    def scorer(self, state: State) -> Scorer: ...

    def fit(self, training: Training, seed: int) -> State:
        return self.fit_rebalanced(training, rebalancer(None, seed), seed)

    def scores(self, state: State, batch: Batch) -> Floats:
        return self.scorer(state)(batch)


class Adaptation(Step):
    """Fits a trained model to the unlabelled images of another site."""

    package = "adaptation"
    site: str | None = Field(None, description="The external source, if there are several")

    @abstractmethod
    def unsuited(self, model: Model, *, features: bool) -> str:
        """Why it cannot adapt this model, in a recipe with or without features, if it cannot."""

    @abstractmethod
    def fit(self, model: Model, trained: State, home: Batch, site: Batch) -> State: ...

    @abstractmethod
    def scorer(self, model: Model, trained: State, state: State) -> Scorer:
        """For the site's images."""


class NotPortable(Exception):
    """Says why a model cannot go into a bundle."""
