"""A 12-cell sweep over `train` params, beside 12 calls of `dvc exp run`.

python benchmarks/sweep.py STUDY RECIPE, on a study with git's user set. Its params are put back.
"""

import argparse
import itertools
import shutil
from pathlib import Path

from measuring import lesionflow, machine, python

GRID = {"train.model.C": (0.25, 0.5, 1, 4), "train.model.clip": (1.5, 2.5, 3)}


def main(root: Path, recipe: str) -> None:
    lesionflow("-C", root, "run", recipe)
    shutil.rmtree(root / ".lesionflow/sweeps/trials", ignore_errors=True)
    flags = [f"--grid={key}={list(values)}" for key, values in GRID.items()]
    ours = lesionflow("-C", root, "sweep", recipe, *flags)
    print(f"{'sweep':20}{ours}", flush=True)
    params, seconds = (root / "params.yaml").read_bytes(), 0.0
    try:
        for values in itertools.product(*GRID.values()):
            sets = [
                f"-Srecipes.{recipe}.{key}={own}" for key, own in zip(GRID, values, strict=True)
            ]
            line = "-m", "dvc", "exp", "run", f"validate@{recipe}", *sets
            seconds += python(*line, folder=root).seconds
    finally:
        (root / "params.yaml").write_bytes(params)
    print(f"{'12 dvc exp run':20}{seconds:7.1f} s, {seconds / ours.seconds:.1f} times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("recipe")
    print(machine())
    main((given := parser.parse_args()).study.resolve(), given.recipe)
