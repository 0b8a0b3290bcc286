"""Print the params reference from the schema: python docs/params.py > docs/params.md"""

import importlib
import inspect
import json

from pydantic import BaseModel

from lesionflow.cohort.settings import Exclusion, Merge, Splits
from lesionflow.datasets.source import Source
from lesionflow.evaluation.gate import Gate
from lesionflow.methods import steps
from lesionflow.study.params import Explain, Report
from lesionflow.study.recipe import Train, Validate

INTRODUCTION = """# Params reference

`python docs/params.py` writes this page from the schema.

A step is a method's name, or a mapping with `method` and its params. A recipe has these sections:

```yaml
recipes:
  mine:
    mask: given
    augment: [flip]                            # a list of steps
    transform:                                 # named views
      lesion: {method: crop, size: 224, then: [denoise]}
    extract:                                   # named feature blocks
      resnet: {method: backbone, name: resnet18.a1_in1k, views: [lesion]}
      shape: shape-contrast
    select: [standardise, {method: pca, components: 20}]   # in order
    train: {model: late-fusion, resample: smote}
    validate: {}
```
"""
SECTIONS = {
    "sources.NAME": Source,
    "merge": Merge,
    "merge.splits": Splits,
    "merge.exclude": Exclusion,
    "recipes.NAME.train": Train,
    "recipes.NAME.validate": Validate,
    "explain.NAME": Explain,
    "promotion": Gate,
    "report": Report,
}
KINDS = {
    "mask": steps.MaskMethod,
    "augment": steps.Augmentation,
    "transform": steps.Transform,
    "transform.NAME.then": steps.Filter,
    "extract": steps.Extractor,
    "select": steps.Selector,
    "train.resample": steps.Resampler,
    "train.model": steps.Model,
    "train.adapt": steps.Adaptation,
}


def table(section: type[BaseModel]) -> list[str]:
    rows = [
        f"| `{name}` | {'required' if own.is_required() else f'`{json.dumps(own.default)}`'} "
        f"| {own.description} |"
        for name, own in section.model_fields.items()
        if own.description
    ]
    return ["| Key | Default | Meaning |", "|---|---|---|", *rows, ""] if rows else []


def page() -> str:
    lines = [INTRODUCTION]
    for key, section in SECTIONS.items():
        lines += [f"## `{key}`", "", *table(section)]
    for key, kind in KINDS.items():
        lines += [f"## Methods for `{key}`", ""]
        for method in kind.methods():
            module = f"lesionflow.methods.{kind.package}.{method.replace('-', '_')}"
            step = importlib.import_module(module).STEP
            lines += [
                f"### `{'FILE.py:NAME' if method == 'own' else method}`",
                "",
                inspect.cleandoc(step.__doc__),
                "",
                *table(step),
            ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
