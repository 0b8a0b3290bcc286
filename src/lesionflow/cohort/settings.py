"""The `merge` section of params.yaml."""

import datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from lesionflow.datasets.labels import standard_label
from lesionflow.errors import suggest
from lesionflow.schema import Name, Section, listed

TASKS = {
    "benign-malignant": {"benign": "benign", "malignant": "malignant"},
    "three-class": {"normal": "normal", "benign": "benign", "malignant": "malignant"},
    "normal-abnormal": {"normal": "normal"}
    | dict.fromkeys(("benign", "malignant", "abnormal"), "abnormal"),
    "malignant-rest": {"normal": "other", "benign": "other", "malignant": "malignant"},
}


class Splits(Section):
    test_fraction: float = Field(0.2, ge=0, le=0.9, description="Share of groups held out")
    folds: int = Field(5, ge=2, le=100, description="Cross-validation folds within dev")
    seed: int = Field(0, ge=0, description="Another seed draws other splits")
    column: str | None = Field(None, description="A kept column that names each image's side")
    test_from: datetime.date | None = Field(None, description="Images from this day on are test")
    date_column: str = Field("study_date", description="The kept column of dates")
    date_format: str | None = Field(None, description="Such as %d/%m/%Y, unless the year is first")
    by_source: bool = Field(
        False,
        description="Leave one source out: a fold for each, instead of `folds`",
        exclude_if=lambda own: not own,
    )
    fold_column: str | None = Field(None, description="A kept column that names each image's fold")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.column and self.test_from:
            raise ValueError("both `column` and `test_from` are set. Keep one.")
        if self.by_source and self.fold_column:
            raise ValueError("both `by_source` and `fold_column` are set. Keep one.")
        return self


class Exclusion(Section):
    """Leaves out the images whose column meets every condition given."""

    column: str = Field(description="The column to test")
    reason: str = Field(min_length=1, description="Shown in the cohort and the report")
    equals: Annotated[tuple[str | bool, ...], BeforeValidator(listed)] = Field(
        (), description="One value or several, in any case"
    )
    matches: str | None = Field(None, description="A glob, such as Old*")
    below: float | None = Field(None, description="Leaves out smaller numbers")
    above: float | None = Field(None, description="Leaves out larger numbers")

    @model_validator(mode="after")
    def _has_condition(self) -> Self:
        if not (self.equals or self.matches) and self.below is None and self.above is None:
            raise ValueError("the rule has no condition. Give equals, matches, below or above.")
        return self


class Merge(Section):
    task: dict[str, Name] = Field(
        TASKS["benign-malignant"], description="Each label with its class, or a task's name"
    )
    positive: str | None = Field(None, description="The class to detect, unless it is obvious")
    splits: Splits = Splits()
    exclude: tuple[Exclusion, ...] = Field((), description="Rules that leave images out")
    keep_conflicts: bool = Field(False, description="Keep copies whose labels disagree")
    pool_organs: bool = Field(False, description="Allow more than one organ")
    pool_modalities: bool = Field(False, description="Allow more than one modality")
    sealed: bool = Field(
        False,
        strict=True,
        description="Show only dev figures, until `run --final`",
        exclude_if=lambda own: not own,
    )

    @field_validator("task", mode="before")
    @classmethod
    def _expand_task(cls, task: Any) -> Any:
        if isinstance(task, str):
            if task not in TASKS:
                raise ValueError(f"unknown task '{task}'. {suggest(task, TASKS)}")
            return TASKS[task]
        return {standard_label(str(k)): v for k, v in task.items()} if type(task) is dict else task

    @model_validator(mode="after")
    def _has_classes(self) -> Self:
        classes = set(self.task.values())
        if len(classes) < 2:
            raise ValueError(f"the task needs two classes or more, but has {sorted(classes)}.")
        if self._positive() not in classes:
            raise ValueError(f"set `positive` to the class to detect. {suggest('', classes)}")
        return self

    def _positive(self) -> str:
        return self.positive or self.task.get("malignant", "")

    def shareable(self) -> dict[str, Any]:
        """For MLflow. Exclusion rules stay behind, as they may list patients."""
        return self.model_dump(mode="json", exclude={"exclude"}, exclude_none=True)

    def classes(self) -> tuple[str, ...]:
        """In name order, but with the positive class last."""
        return tuple(sorted(set(self.task.values()), key=lambda c: (c == self._positive(), c)))
