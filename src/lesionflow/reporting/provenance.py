"""What is stored with a registered model, so that it can be made again. It names no patient."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from lesionflow.study.frames import read_labelled_cases
from lesionflow.study.layout import Layout

INPUTS, CASES = "inputs", "cases.csv"


def _withhold(node: Any) -> None:
    """The values of exclusion rules, which may list patients."""
    if isinstance(node, dict) and {"column", "reason"} <= node.keys():
        listed = [key for key in ("equals", "matches") if node.get(key)]
        node.update(dict.fromkeys(listed, "withheld"))
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    for child in children:
        _withhold(child)


def _shareable(path: Path) -> str:
    """Without comments too, since those are free text."""
    yaml, stream = YAML(typ="safe"), io.StringIO()
    _withhold(tree := yaml.load(path))
    yaml.default_flow_style, yaml.representer.sort_base_mapping_type_on_output = False, False
    yaml.dump(tree, stream)
    return stream.getvalue()


def inputs_of(layout: Layout) -> dict[str, str]:
    """By file name. The overrides name files, so only DVC's pointer to them is here."""
    texts = {
        own.name: _shareable(own)
        for own in (layout.params, layout.root / "dvc.lock")
        if own.exists()
    }
    for file in filter(Path.exists, [layout.ledger, *layout.ledger.parent.glob("*.dvc")]):
        texts[file.name] = file.read_text("utf-8")
    cases = read_labelled_cases(layout.merge)[["case_id", "image", "split", "label"]]
    return texts | {CASES: cases.to_csv(index=False)}
