"""The schema of params.yaml."""

from collections import Counter
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from lesionflow.cohort.settings import Merge
from lesionflow.datasets.source import Source
from lesionflow.errors import suggest
from lesionflow.schema import Name, Section
from lesionflow.study.recipe import Recipe

FORMAT = 1
_RESERVED = {"sources": "all", "recipes": "audit"}  # a key of metrics.json; a folder of results/


class Report(Section):
    title: str = Field("Lesion classification study", description="The report's heading")


class Params(Section):
    format: int
    sources: dict[Name, Source]
    merge: Merge
    recipes: dict[Name, Recipe]
    report: Report

    @model_validator(mode="before")
    @classmethod
    def _known_format(cls, given: Any) -> Any:
        if isinstance(given, dict) and str(given.get("format", FORMAT)) != str(FORMAT):
            raise ValueError(
                f"format: this lesionflow reads format {FORMAT}, but found {given['format']!r}. "
                "Upgrade lesionflow."
            )
        return given

    @field_validator("sources", "recipes", mode="before")
    @classmethod
    def _allow_empty(cls, given: Any) -> Any:
        return {} if given is None else given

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
