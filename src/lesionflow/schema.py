"""The base of every section of params.yaml."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from lesionflow.errors import suggest


def checked_name(name: str) -> str:
    """Names become folders, DVC stages and command arguments."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
        raise ValueError(
            f"'{name}' cannot be a name. Start with a letter, and use up to 64 letters, digits, "
            "hyphens and underscores."
        )
    return name


Name = Annotated[str, AfterValidator(checked_name)]


def listed(given: Any) -> Any:
    """Lets one item stand for a list of one, and nothing for an empty list."""
    return given if isinstance(given, list | tuple) else [] if given is None else [given]


class Section(BaseModel):
    """Immutable typed params that refuse an unknown key and suggest the nearest one."""

    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), known)}")
        return {} if given is None else given


def explain(error: ValidationError) -> str:
    """One line per fault, each with its dotted key."""
    lines = []
    for fault in error.errors():
        key = ".".join(str(part) for part in fault["loc"] if part != "[key]")
        text = fault["msg"].removeprefix("Value error, ")
        if fault["type"] not in ("value_error", "missing"):
            text += f", but found {fault['input']!r:.80}"
        lines.append(f"{key}: {text}" if key else text)
    return "\n".join(lines)
