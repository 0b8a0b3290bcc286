"""The commands on BUSI and BrEaST: a cold run, reruns, prediction and the demo.

python benchmarks/pipeline.py BUSI_FOLDER BREAST_FOLDER
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from lesionflow import Study
from lesionflow.datasets.phantoms import SCANNERS, write_site
from measuring import lesionflow, machine, python


def main(busi: Path, breast: Path, scratch: Path) -> None:
    root, copy = scratch / "study", scratch / "busi"
    shutil.copytree(busi, copy, copy_function=shutil.copyfile)

    def show(label: str, *arguments: object, details: bool = False) -> None:
        measured = lesionflow("-C", root, *arguments)
        print(f"{label:34}{measured}\n{measured.output if details else ''}", end="", flush=True)

    show("init", "init")
    show("add BUSI", "add", copy)
    show("add BrEaST", "add", breast, "--external")
    show("run fusion, cold", "run", "fusion", details=True)
    pairs = [
        (lesionflow("-C", root, "run").seconds, python("-m", "dvc", "repro", folder=root).seconds)
        for _ in range(5)
    ]
    ours, bare = map(statistics.median, zip(*pairs, strict=True))
    print(f"{'run, nothing stale':34}{ours:7.2f} s, {ours / bare:.2f} times dvc repro's {bare:.2f}")
    show("status", "status")
    show("run, a train param changed", "run", "--set", "train.sensitivity=0.95")

    image = next(breast.rglob("case001.png"))
    mask = image.with_name("case001_tumor.png")
    show("predict one image", "predict", image, "--mask", mask)
    show("predict 210 images", "predict", next(busi.rglob("malignant")))
    model = Study(root).model()
    model.predict(image, mask)
    start = time.perf_counter()
    for _ in range(20):
        model.predict(image, mask)
    print(f"{'Python, warm, one image':34}{(time.perf_counter() - start) * 50:7.0f} ms")

    write_site(copy / "new", SCANNERS["site-a"], patients=10, seed=0)
    show("run, ten images added", "run", details=True)
    shutil.rmtree(root)
    shutil.rmtree(copy / "new")
    for step in (["init"], ["add", copy], ["add", breast, "--external"]):
        lesionflow("-C", root, *step)
    show("run fusion-auto, cold", "run", details=True)
    show("predict one image", "predict", image)
    show("predict 210 images", "predict", next(busi.rglob("malignant")))
    print(f"{'demo':34}{lesionflow('demo', scratch / 'demo')}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs=2)
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        main(*(folder.resolve() for folder in parser.parse_args().folders), Path(name))
