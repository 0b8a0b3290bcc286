"""The schema of params.yaml."""

from collections import Counter
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from lesionflow.cohort.settings import Merge
from lesionflow.datasets.source import Source
from lesionflow.errors import suggest
from lesionflow.evaluation.gate import Gate
from lesionflow.schema import Name, Section, listed
from lesionflow.study.recipe import Recipe

FORMAT = 1
_RESERVED = {"sources": "all", "recipes": "audit"}  # a key of metrics.json; a folder of results/


class Report(Section):
    title: str = Field("Lesion classification study", description="The report's heading")


class Explain(Section):
    images: int | None = Field(
        None, ge=1, description="Images of test, and of each external source; by default all"
    )
    sigmas: Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], BeforeValidator(listed)] = (
        Field((0.1, 0.2), description="Standard deviations of the speckle")
    )
    occlusion: bool = Field(
        False, description="Map by occlusion, even where there is a quicker way"
    )
    grid: int = Field(6, ge=2, le=32, description="Cells a side that occlusion hides in turn")
    errors: int = Field(12, ge=0, le=200, description="Worst errors in the gallery, for each class")


class Params(Section):
    format: int
    sources: dict[Name, Source]
    merge: Merge
    recipes: dict[Name, Recipe]
    report: Report
    explain: dict[Name, Explain] = Field({})
    promotion: Gate | None = None
    """Present once the study has been retrained through the gate."""

    @model_validator(mode="before")
    @classmethod
    def _known_format(cls, given: Any) -> Any:
        if isinstance(given, dict) and str(given.get("format", FORMAT)) != str(FORMAT):
            raise ValueError(
                f"format: this lesionflow reads format {FORMAT}, but found {given['format']!r}. "
                "Upgrade lesionflow."
            )
        return given

    @field_validator("sources", "recipes", "explain", mode="before")
    @classmethod
    def _allow_empty(cls, given: Any) -> Any:
        return {} if given is None else given

    @field_validator("explain")
    @classmethod
    def _go_with_their_recipes(
        cls, given: dict[str, Explain], known: ValidationInfo
    ) -> dict[str, Explain]:
        return {name: own for name, own in given.items() if name in known.data.get("recipes", ())}

    @model_validator(mode="after")
    def _names_are_free(self) -> Self:
        for section, reserved in _RESERVED.items():
            names = Counter(name.lower() for name in [reserved, *getattr(self, section)])
            if taken := [name for name, count in names.items() if count > 1]:
                raise ValueError(f"{section}: the name '{taken[0]}' is taken. Choose another.")
        return self

    @model_validator(mode="after")
    def _adapted_sites_are_external(self) -> Self:
        external = [name for name, source in self.sources.items() if source.external]
        for name, recipe in self.recipes.items():
            if (adapt := recipe.train.adapt) and adapt.site not in external:
                if adapt.site is None and len(external) == 1:
                    continue
                remedy = suggest(adapt.site or "", external) if external else "Add one first."
                raise ValueError(
                    f"recipes.{name}.train.adapt.site must name an external source. {remedy}"
                )
        return self

    @model_validator(mode="after")
    def _outlines_do_not_tell_the_label(self) -> Self:
        for name, recipe in self.recipes.items():
            if recipe.mask.outlined and "normal" in self.merge.task:
                raise ValueError(
                    f"recipes.{name}.mask: the task includes normal images, and their lack of an "
                    "outline would give the label away. Set mask=zoom-net, or another "
                    "method than `given`."
                )
        return self
