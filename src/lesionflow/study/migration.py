"""Bringing a study's dvc.yaml up to the present format.

Lines are inserted into the text, since a YAML writer would reformat the user's own stages.
"""

import json
import re
import textwrap
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from lesionflow.errors import UserError
from lesionflow.study.creation import TEMPLATES
from lesionflow.study.storage import replace_file

FORMAT = 2
_HEADER = "# lesionflow pipeline, format "
_CURVES = {
    "roc": ("1 - specificity", "sensitivity"),
    "precision-recall": ("recall", "precision"),
    "reliability": ("stated probability", "observed frequency"),
    "decision": ("threshold probability", "net benefit"),
}
_ADDED = {
    "validate.do.deps": ["work/merge/traits.parquet"],
    "validate.do.outs": ["results/${key}/figures", "results/${key}/tables"],
    "validate.do.plots": [
        f"results/${{key}}/curves/{name}.csv:\n    x: {x}\n    y: {y}"
        for name, (x, y) in _CURVES.items()
    ],
    "report.deps": ["work/merge/cases.parquet", "work/merge/labels.parquet", "work/explanations"],
    "report.params": ["merge"],
    "report.outs": ["results/report.files"],
}
"""What format 2 adds to each list of format 1."""


def _node_at(text: str, *keys: str) -> Any:
    node = YAML().compose(text)
    for key in ("stages", *keys):
        pairs = node.value if isinstance(node, MappingNode) else []
        node = next((value for name, value in pairs if name.value == key), None)
    return node


def _end(node: Any) -> int:
    """Where a node's own text ends. A block's end mark lies beyond the comments that follow."""
    if isinstance(node, ScalarNode) or node.flow_style:
        return int(node.end_mark.index)
    return _end(node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1])


def _extended(text: str, keys: str, entries: list[str]) -> str:
    """A list that the user has removed stays removed."""
    if not isinstance(node := _node_at(text, *keys.split(".")), SequenceNode):
        return text
    present = {
        own.value[0][0].value if isinstance(own, MappingNode) else own.value for own in node.value
    }
    new = [entry for entry in entries if entry.partition(":")[0] not in present]
    if node.flow_style:
        at = node.start_mark.index + 1
        added = "".join(f"{json.dumps(YAML().load(entry))}, " for entry in new)
        added = added if node.value else added.removesuffix(", ")
    else:
        at, indent = text.index("\n", _end(node)) + 1, " " * node.start_mark.column
        added = textwrap.indent("".join(f"- {entry}\n" for entry in new), indent)
    return text[:at] + added + text[at:]


def _with_stage(text: str, name: str, after: str) -> str:
    """With the template's stage of this name."""
    stages, earlier = _node_at(text), _node_at(text, after)
    if earlier is None:
        return text
    template = (TEMPLATES / "dvc.yaml").read_text("utf-8")
    new = template[template.index(f"  {name}:") : _end(_node_at(template, name))]
    if present := _node_at(text, name):
        if f"lesionflow.stages.{name}" in text[present.start_mark.index : _end(present)]:
            return text
        raise UserError(f"dvc.yaml has a stage '{name}' of yours, and lesionflow needs the name.")
    if stages.flow_style:
        at, added = stages.start_mark.index + 1, f"{json.dumps(YAML().load(new))[1:-1]}, "
    else:
        at, indent = text.index("\n", _end(earlier)) + 1, " " * stages.start_mark.column
        added = f"\n{textwrap.indent(textwrap.dedent(new), indent)}\n"
    return text[:at] + added + text[at:]


def migrate_pipeline(path: Path) -> bool:
    """Whether the file had to be changed. One without the header is taken for format 1."""
    try:
        text = path.read_text("utf-8-sig").removesuffix("\n") + "\n"
        header = re.search(rf"^{_HEADER}(\d+)", text, re.MULTILINE)
        found = int(header[1]) if header else 1
        if found > FORMAT:
            raise UserError(
                f"{path} has format {found}, and this lesionflow reads {FORMAT}. "
                "Upgrade lesionflow."
            )
        if found == FORMAT:
            return False
        new = f"{_HEADER}{FORMAT}"
        text = text.replace(header[0], new, 1) if header else f"{new}\n{text}"
        for keys, entries in _ADDED.items():
            text = _extended(text, keys, entries)
        text = _with_stage(text, "explain", after="validate")
    except (YAMLError, UnicodeDecodeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"{path} is not valid YAML: {cause}. Mend it, or restore it.") from error
    ending = "\r\n" if b"\r\n" in path.read_bytes() else "\n"
    replace_file(path, text.replace("\n", ending).encode())
    return True
