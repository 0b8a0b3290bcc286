"""The share of an epoch that goes to loading data, for each network of each recipe.

    python benchmarks/training.py [RECIPE...] [--device cuda]

Each trains for two epochs at its default size on one thread, as a fold does, on phantoms.
"""

import argparse
import os
import time

import numpy as np

from lesionflow import hardware
from lesionflow.datasets.phantoms import Scanner, phantom
from lesionflow.methods.data import Batch, Scan, Training
from lesionflow.methods.networks import training as loop
from lesionflow.methods.steps import Segmenter
from lesionflow.study.params_file import built_in_recipe
from measuring import machine

ROWS = 96


def watch_the_loop() -> None:
    spent, tensors, epoch, phase = {}, loop.tensors, loop._epoch, loop._run_phase

    def timed(name, work):
        def run(*given):
            start = time.perf_counter()
            result = work(*given)
            spent[name] = spent.get(name, 0) + time.perf_counter() - start
            return result

        return run

    def each_phase(network, data, own, *rest):
        data()  # the frozen layers' one pass is not part of an epoch
        spent.clear()
        phase(network, data, own, *rest)
        each, share = 1000 * spent["epoch"] / own.epochs, spent["loading"] / spent["epoch"]
        print(f"  {own.name:<11}{each:7.0f} ms an epoch, {share:.1%} of it loading", flush=True)

    loop.tensors, loop._epoch = timed("loading", tensors), timed("epoch", epoch)
    loop._run_phase = each_phase


def measure(name: str, scans: list[Scan]) -> None:
    recipe, labels, short = (
        built_in_recipe(name),
        np.arange(ROWS) % 2,
        {"epochs": 2, "patience": None},
    )
    print(name)
    if isinstance(recipe.mask, Segmenter):
        views = np.stack([recipe.mask.lessons(scan)[0].view for scan in scans])
        rows = Training(Batch({}, {"image": views}), labels, ("a", "b"))
        recipe.mask.model_copy(update=short).fit(rows, (views[:, 0] < 40).astype(np.float16))
    views = {key: np.stack([*map(step.view, scans)]) for key, step in recipe.transform.items()}
    blocks = {
        key: step.load(b"", "cpu")([(view,) for view in views[step.view]])
        for key, step in recipe.extract.items()
    }
    rows = Training(Batch(blocks, views), labels, ("a", "b"))
    recipe.train.model.model_copy(update=short).fit(rows, 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    recipes = ["wavelet-cnn", "bandelet-vgg", "fuzzy-rsnet", "finetune"]
    parser.add_argument("recipes", nargs="*", default=recipes)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    os.environ[hardware.DEVICE_VARIABLE] = given.device
    print(machine())
    rng, scanner = np.random.default_rng(0), Scanner(256, 1.3, 50, 0)
    made = [Scan(*phantom(rng, scanner, malignant=bool(row % 2))) for row in range(ROWS)]
    watch_the_loop()
    with hardware.libraries_on_one_thread():
        for chosen in given.recipes:
            measure(chosen, made)
