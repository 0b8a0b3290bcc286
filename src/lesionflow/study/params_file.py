"""Reading and editing params.yaml. Edits keep the comments, and are checked before saving."""

import datetime
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import SingleQuotedScalarString

from lesionflow.cohort.settings import Merge
from lesionflow.datasets.source import Source
from lesionflow.errors import UserError, suggest
from lesionflow.evaluation.gate import Gate
from lesionflow.schema import explain
from lesionflow.study.params import Explain, Params
from lesionflow.study.presets import presets
from lesionflow.study.recipe import BUILT_IN, RECIPE_STAGES, Recipe, built_in_recipes
from lesionflow.study.storage import replace_file

DEFAULT_RECIPE = "fusion-auto"
_STEP_KEYS = ("mask", "model", "resample", "adapt")
_STEP_SECTIONS = ("augment", "transform", "extract", "select", "then")


def parse_yaml(text: str | bytes, where: str, *, editable: bool = False) -> Any:
    """YAML 1.2, as DVC reads it."""
    try:
        return YAML(typ="rt" if editable else "safe", pure=True).load(text)
    except (YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).partition("To suppress")[0].split())[:400]
        raise UserError(f"{where} is not valid YAML: {cause}") from error


def read_yaml_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path.name} is not UTF-8. Save it as UTF-8.") from error


def _checked(text: str) -> Params:
    try:
        return Params.model_validate(parse_yaml(text, "params.yaml"))
    except ValidationError as error:
        raise UserError(f"params.yaml: {explain(error)}") from error


def load_params(path: Path) -> Params:
    return _checked(read_yaml_text(path))


def assign(node: Any, parts: list[str], value: Any) -> None:
    for depth, part in enumerate(parts):
        where = ".".join(parts[:depth])
        key: Any = part
        if isinstance(node, list) and part.isdecimal() and int(part) < len(node):
            key = int(part)
        elif not isinstance(node, dict):
            raise UserError(f"{'.'.join(parts)}: {where} is {node!r}, with no '{part}'.")
        elif depth == 1 and parts[0] in ("recipes", "sources") and parts[2:] and key not in node:
            raise UserError(f"{parts[0]} has no '{part}'. {suggest(part, map(str, node))}")
        if depth == len(parts) - 1:
            node[key] = value
            return
        child = node[key] if isinstance(node, list) else node.get(key)
        is_step = part in _STEP_KEYS or (depth and parts[depth - 1] in _STEP_SECTIONS)
        if child is None or (isinstance(child, str) and is_step):
            node[key] = {} if child is None else {"method": child}
        node = node[key]


def split_assignment(flag: str, assignment: str) -> tuple[str, str]:
    key, equals, value = assignment.partition("=")
    if not equals or not key.strip():
        raise UserError(f"{flag} needs KEY=VALUE, but got '{assignment}'.")
    return key.strip(), value


def built_in_recipe(name: str, others: Iterable[str] = ()) -> Recipe:
    """A preset is a built-in recipe with some keys set. `others` are suggested for a wrong name."""
    if name in built_in_recipes():
        return Recipe.model_validate(parse_yaml((BUILT_IN / f"{name}.yaml").read_bytes(), name))
    if name not in presets():
        known = [*built_in_recipes(), *presets(), *others]
        raise UserError(f"There is no recipe '{name}'. {suggest(name, set(known))}")
    preset = presets()[name]
    base = built_in_recipe(preset.recipe)
    tree = {"recipes": {name: base.model_dump(mode="json")}}
    for assignment in (*(base.validation.paper if preset.paper else ()), *preset.changes):
        key, _, value = assignment.partition("=")
        assign(tree, ["recipes", name, *key.split(".")], parse_yaml(value, name))
    return Recipe.model_validate(tree["recipes"][name])


def _quote_dates(node: Any) -> bool:
    """DVC cannot hold YAML's dates. Returns whether there were any."""
    found = False
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in list(keys):
        if isinstance(node[key], datetime.date):
            node[key], found = SingleQuotedScalarString(node[key].isoformat()), True
        else:
            found |= _quote_dates(node[key])
    return found


class ParamsFile:
    def __init__(self, path: Path) -> None:
        self._path, self._text = path, read_yaml_text(path)
        self._tree = parse_yaml(self._text, path.name, editable=True)
        if not isinstance(self._tree, dict):
            _checked(self._text)
        self._edited = False

    def _section(self, name: str) -> Any:
        if not self._tree.get(name):
            self._tree[name] = {}
        if not isinstance(self._tree[name], dict):
            _checked(self._text)
        return self._tree[name]

    def recipe_names(self) -> list[str]:
        return [str(name) for name in self._section("recipes")]

    def add_source(self, name: str, source: Source) -> None:
        self._section("sources")[name] = source.model_dump(mode="json", exclude_defaults=True)
        self._edited = True

    def include_recipe(self, name: str) -> None:
        """Write a built-in recipe out in full, unless the study has one of that name."""
        recipes = self._section("recipes")
        if name in recipes:
            return
        recipes[name] = built_in_recipe(name, recipes).model_dump(mode="json")
        self._edited = True

    def request_explanation(self, name: str) -> None:
        self._section("explain").setdefault(name, Explain().model_dump(mode="json"))
        self._edited = True

    def include_gate(self) -> None:
        if self._tree.get("promotion") is None:
            self._tree["promotion"], self._edited = Gate().model_dump(), True

    def is_sealed(self) -> bool:
        merge = self._tree.get("merge")
        return isinstance(merge, dict) and bool(merge.get("sealed"))

    def without_outlines(self, recipes: Sequence[str]) -> list[str]:
        """Give these the trained segmenter if the task forbids outlines. Returns those changed."""
        try:
            task = Merge.model_validate(parse_yaml(self._dumped(), "params.yaml").get("merge")).task
        except ValidationError:
            return []  # `check` reports it
        written = {name: self._tree["recipes"].get(name) for name in recipes if "normal" in task}
        changed = [name for name, own in written.items() if own["mask"] == {"method": "given"}]
        for name in changed:
            written[name]["mask"] = built_in_recipe(DEFAULT_RECIPE).mask.model_dump(mode="json")
        return changed

    def set(self, assignment: str, recipes: Sequence[str]) -> None:
        """KEY=VALUE. A key that starts with a recipe's section is set in each of `recipes`."""
        key, value = split_assignment("--set", assignment)
        parts = key.split(".")
        if parts[0] not in (known := [*Params.model_fields, *RECIPE_STAGES]):
            raise UserError(f"--set: unknown key '{parts[0]}'. {suggest(parts[0], known)}")
        prefixes = [["recipes", name] for name in recipes] if parts[0] in RECIPE_STAGES else [[]]
        for prefix in prefixes:
            assign(self._tree, [*prefix, *parts], parse_yaml(value, f"The value of {key}"))
        self._edited = True

    def _dumped(self) -> str:
        yaml, stream = YAML(), io.StringIO()
        yaml.width = 1000
        yaml.dump(self._tree, stream)
        return stream.getvalue()

    def check(self) -> Params:
        self._edited |= _quote_dates(self._tree)
        return _checked(self._dumped() if self._edited else self._text)

    def save(self) -> Params:
        """DVC fails on a missing key, so sections that a recipe leaves out are written in."""
        params = self.check()
        for name, recipe in params.recipes.items():
            written = self._tree["recipes"][name]
            for stage in (stage for stage in RECIPE_STAGES if stage not in written):
                written[stage], self._edited = recipe.model_dump(mode="json")[stage], True
        if not isinstance(self._tree.get("explain"), dict):
            self._tree["explain"], self._edited = {}, True
        for name in [name for name in self._tree["explain"] if name not in params.explain]:
            del self._tree["explain"][name]
            self._edited = True
        if self._edited and self._dumped() != self._text:
            replace_file(self._path, self._dumped().encode())
        return params
