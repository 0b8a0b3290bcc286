"""A recipe: one section of params for each stage from `mask` to `validate`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from lesionflow.errors import suggest
from lesionflow.methods import steps
from lesionflow.schema import Name, Section, listed

RECIPE_STAGES = ("mask", "augment", "transform", "extract", "select", "train", "validate")
BUILT_IN = Path(__file__).parent / "recipes"

Mask = Annotated[SerializeAsAny[steps.MaskMethod], BeforeValidator(steps.MaskMethod.named)]
Augment = Annotated[SerializeAsAny[steps.Augmentation], BeforeValidator(steps.Augmentation.named)]
Transform = Annotated[SerializeAsAny[steps.Transform], BeforeValidator(steps.Transform.named)]
Extract = Annotated[SerializeAsAny[steps.Extractor], BeforeValidator(steps.Extractor.named)]
Select = Annotated[SerializeAsAny[steps.Selector], BeforeValidator(steps.Selector.named)]
Resample = Annotated[SerializeAsAny[steps.Resampler], BeforeValidator(steps.Resampler.named)]
Adapt = Annotated[SerializeAsAny[steps.Adaptation], BeforeValidator(steps.Adaptation.named)]
Model = Annotated[SerializeAsAny[steps.Model], BeforeValidator(steps.Model.named)]


class Train(Section):
    model: Model = Field(description="The classifier")
    resample: Resample | None = Field(None, description="Rebalances each fold's training rows")
    sensitivity: float = Field(0.9, gt=0, le=1, description="The threshold reaches this on dev")
    seed: int = Field(0, ge=0, lt=2**32, description="For resampling and fitting")
    share: float = Field(
        1.0,
        gt=0,
        le=1,
        description="Of the training groups, the share that the model gets, for a learning curve",
        exclude_if=lambda own: own == 1,
    )
    adapt: Adapt | None = Field(
        None,
        description="Fits the final model to an external source's unlabelled images",
        exclude_if=lambda own: not own,
    )

    @field_validator("resample", "adapt", mode="before")
    @classmethod
    def _allow_none(cls, given: Any) -> Any:
        return None if given == "none" else given


class Validate(Section):
    resamples: int = Field(2000, ge=100, le=1_000_000, description="Resamples for an interval")
    seed: int = Field(0, ge=0, description="For those resamples")
    paper: tuple[Annotated[str, Field(pattern=r"^[\w.-]+=\d+$")], ...] = Field(
        (),
        description="A paper's sizes, as KEY=NUMBER. Results below any are marked as reduced",
        exclude_if=lambda own: not own,
    )


class Recipe(Section):
    """Chains of steps are lists, because DVC does not notice when a mapping is reordered."""

    mask: Mask
    augment: Annotated[tuple[Augment, ...], BeforeValidator(listed)] = ()
    transform: dict[Name, Transform] = Field({})
    extract: dict[Name, Extract] = Field({})
    select: Annotated[tuple[Select, ...], BeforeValidator(listed)] = Field(
        (), validate_default=True
    )
    train: Train
    validation: Validate = Field(Validate(), alias="validate")

    @field_validator("select")
    @classmethod
    def _patches_are_pooled_first(
        cls, chain: tuple[steps.Selector, ...], known: ValidationInfo
    ) -> tuple[steps.Selector, ...]:
        patches = any(step.gives_patches for step in known.data.get("extract", {}).values())
        if not patches or (chain and chain[0].takes_patches):
            return chain
        if any(step.takes_patches for step in chain):
            raise ValueError("pool-patches must come first, since the others cannot take patches.")
        return steps.Selector.named("pool-patches"), *chain

    @model_validator(mode="after")
    def _steps_fit_together(self) -> Self:
        for step in (*self.extract.values(), self.train.model):
            for view in step.views_used():
                if view not in self.transform:
                    hint = suggest(view, self.transform)
                    raise ValueError(f"{step.method} names the unknown view '{view}'. {hint}")
        for step in (step for step in self.extract.values() if step.gives_patches):
            if not self.transform[view := step.views_used()[0]].outline:
                raise ValueError(f"{step.method} needs `outline: true` in transform.{view}.")
        adapt, model = self.train.adapt, self.train.model
        if adapt and (reason := adapt.unsuited(model, features=bool(self.extract))):
            raise ValueError(f"{adapt.method} cannot adapt {model.method}: {reason}.")
        if not self.extract and not self.model_views():
            raise ValueError(f"{self.train.model.method} needs features, but `extract` is empty.")
        if self.select and not self.extract:
            raise ValueError("`select` needs features, but `extract` is empty.")
        needs_pixels = self.train.model.views_used() or not self.extract
        if self.train.resample and self.train.resample.makes_rows and needs_pixels:
            raise ValueError(
                f"{self.train.resample.method} makes features without pixels, which "
                f"{self.train.model.method} cannot take. Set train.resample=class-weights, or "
                "augment with image-smote."
            )
        return self

    @property
    def track(self) -> str:
        return "outlined" if self.mask.outlined else "automatic"

    def model_views(self) -> tuple[str, ...]:
        return self.train.model.views_among(sorted(self.transform))

    def steps_of(self, stage: str) -> Iterator[steps.Step]:
        """The steps whose code runs in a stage."""
        return (own for step in self._named_in(stage) for own in step.with_parts())

    def _named_in(self, stage: str) -> Iterator[steps.Step]:
        if stage == "explain":
            yield from (step for own in RECIPE_STAGES for step in self._named_in(own))
        if stage == "mask":
            yield self.mask
        if stage in ("augment", "transform", "extract"):
            yield from self.augment
        if stage == "transform":
            yield from self.transform.values()
        if stage == "extract":
            yield from self.extract.values()
        if stage == "select":
            yield from self.select
        if stage == "train":
            yield from self.select
            yield from filter(None, (self.train.model, self.train.resample, self.train.adapt))

    def modules(self) -> set[str]:
        return {type(step).__module__ for stage in RECIPE_STAGES for step in self.steps_of(stage)}

    def for_prediction(self) -> "Recipe":
        """Without what has no say in the model: validation, and where the user keeps files."""
        sections = self.model_dump_json(exclude={"validation"})
        for step in (self.mask, *self.extract.values(), self.train.model):
            for file in step.files():
                whole, name = (
                    json.dumps(own, ensure_ascii=False) for own in (file, Path(file).name)
                )
                for end in '":':  # the colon is for my_models.py:Net
                    sections = sections.replace(whole[:-1] + end, name[:-1] + end)
        return Recipe.model_validate_json(sections)


def opening_comments(folder: Path) -> dict[str, str]:
    files = sorted(folder.glob("*.yaml"))
    return {file.stem: file.read_text("utf-8").partition("\n")[0].lstrip("# ") for file in files}


def built_in_recipes() -> dict[str, str]:
    """Each name, with the comment that opens its file."""
    return opening_comments(BUILT_IN)
