"""Dice of the `classical` mask method against experts' outlines; 0 where it finds nothing.

    python benchmarks/classical.py STUDY/work/ingest/busi STUDY/work/ingest/breast-lesions-usg

Its constants were set on BUSI, so only other sources test it.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np

from lesionflow.methods.data import Scan
from lesionflow.methods.masks.classical import Classical
from lesionflow.study.ingested import Ingested
from lesionflow.study.packs import Packs


def measure(folder: Path) -> str:
    source, detector = Ingested.read(folder), Classical(method="classical")
    packs, rows = Packs([source.pixels]), source.manifest.query("image != ''")
    dice, missed, unmarked, seconds = [], 0, [], 0.0
    for image, outline in zip(rows["image"], rows["outline"], strict=True):
        scan = Scan(packs[image])
        start = time.process_time()
        found = detector.find(scan)
        seconds += time.process_time() - start
        if not outline:
            unmarked.append(found is not None)
        elif found is None:
            missed += 1
            dice.append(0.0)
        else:
            truth = packs[outline]
            dice.append(2 * (found & truth).sum() / (found.sum() + truth.sum()))
    return (
        f"{folder.name}: {len(dice)} outlined images, Dice mean {np.mean(dice):.3f}, median "
        f"{np.median(dice):.3f}, 0.5 or more in {np.mean(np.array(dice) >= 0.5):.0%}, nothing "
        f"found in {missed}. Something found in {sum(unmarked)} of {len(unmarked)} without an "
        f"outline. {1000 * seconds / len(rows):.1f} ms of CPU time an image"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure the classical detector's Dice.")
    parser.add_argument("ingested", type=Path, nargs="+", help="a study's ingested sources")
    cv2.setNumThreads(1)
    for folder in parser.parse_args().ingested:
        print(measure(folder))
