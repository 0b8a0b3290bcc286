"""Time, memory and disk of deep-stack's `select` and `train` stages on many images.

    python benchmarks/deep_stack_scale.py [--images 8000]

The features are noise with a class difference, at their real width. That is the worst case: PCA
keeps nearly as many components as there are rows. It needs 0.8 GB of disk for each 1,000 images.
"""

import argparse
import importlib
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from lesionflow.study.frames import write_frame
from lesionflow.study.layout import Layout, RecipePaths
from lesionflow.study.params_file import built_in_recipe
from lesionflow.study.samples import Samples
from lesionflow.study.storage import write_json
from lesionflow.study.tensors import write_rows
from measuring import machine, python

WIDTHS = {"vgg16": 25_088, "resnet50": 100_352, "efficientnet": 75_264}


def write_inputs(paths: RecipePaths, count: int) -> None:
    """As the earlier stages would, with a fifth of the images in test."""
    rng, rows = np.random.default_rng(0), np.arange(count)
    ids, malignant, dev = rows.astype(str), rng.random(count) < 0.35, rows < 0.8 * count
    cases = pd.DataFrame({"case_id": ids, "group": ids, "split": np.where(dev, "dev", "test")})
    cases["fold"] = pd.Series(rows % 5, dtype="Int64").where(dev)
    write_frame(
        paths.mask / "cases.parquet", cases.assign(image=ids, region="", row_mm=1, column_mm=1)
    )
    labels = cases.assign(label=np.where(malignant, "malignant", "benign"))
    write_frame(paths.merge / "labels.parquet", labels)
    write_json(paths.merge / "classes.json", ["benign", "malignant"])
    Samples.planned(paths, []).write()
    features = (
        {name: rng.random(width, np.float32) + 0.005 * own for name, width in WIDTHS.items()}
        for own in malignant.tolist()
    )
    write_rows(paths.extract, features, count)


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=8000)
    parser.add_argument("--stage", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.stage:
        name, root = given.stage
        stage = getattr(importlib.import_module(f"lesionflow.stages.{name}"), name)
        stage(Layout(Path(root)).recipe("deep-stack"), built_in_recipe("deep-stack"))
        parser.exit()
    print(machine())
    with tempfile.TemporaryDirectory() as root:
        own = Layout(Path(root)).recipe("deep-stack")
        write_inputs(own, given.images)
        for name in ("select", "train"):
            print(f"{name:<7}{python(__file__, '--stage', name, root)}", flush=True)
        folds = sum(map(megabytes, own.select.glob("fold*")))
        print(f"The folds store {folds:.2f} MB in all, the bundle {megabytes(own.bundle):.0f} MB")
