"""Milliseconds per image of the recipes' backbones, beside plain timm in fp32 on the CPU.

    python benchmarks/backbones.py BUSI [RECIPE...] [--device cuda] [--images 64]

Each network gets its recipe's first view of real lesions, and its pretrained weights.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from lesionflow.methods.data import Scan
from lesionflow.methods.features._timm import Embedding
from lesionflow.methods.features.backbone import Backbone
from lesionflow.study.params_file import built_in_recipe
from measuring import machine


def lesions(folder: Path, count: int) -> list[Scan]:
    masks = sorted(path for path in folder.rglob("*_mask.png") if "normal" not in path.name)
    scans = []
    for path in masks[:: len(masks) // count][:count]:
        pixels, mask = (
            np.asarray(Image.open(own).convert("L"))
            for own in (path.with_name(path.name.replace("_mask", "")), path)
        )
        scans.append(Scan(pixels, mask > 0))
    return scans


def seconds(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def measure(step: Backbone, views: np.ndarray, device: str) -> np.ndarray:
    extract = step.load(step.asset((views[0],)), device)
    alone = extract([(views[-1],)])
    ours, our_time = seconds(lambda: extract([(view,) for view in views]))
    network = Embedding(step.name, None, views.shape[1:], "flat" if step.flatten else "pooled")
    images = torch.tensor(views)
    with torch.inference_mode():
        network(images[:2].float())
        # timm gets whichever batch size suits it best.
        tries = [seconds(lambda n=n: [*map(network, images.float().split(n))]) for n in (1, 16)]
    plain, plain_time = min(tries, key=lambda one: one[1])
    cosine = torch.cosine_similarity(torch.tensor(ours).double(), torch.cat(plain).double()).min()
    times = 1000 * np.array([our_time, plain_time]) / len(views)
    print(
        f"  {step.name} at {views.shape[-1]} ({step.arithmetic(device)}): {times[0]:.1f} ms; "
        f"timm {times[1]:.1f} ms; least cosine {cosine:.6f}; "
        f"same alone as in a batch: {(alone[0] == ours[-1]).all()}",
        flush=True,
    )
    return times


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("busi", type=Path)
    parser.add_argument("recipes", nargs="*", default=["deep-stack"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--images", type=int, default=64)
    given = parser.parse_args()
    print(machine())
    scans = lesions(given.busi, given.images)
    for name in given.recipes:
        recipe, total = built_in_recipe(name), np.zeros(2)
        for step in (own for own in recipe.extract.values() if isinstance(own, Backbone)):
            view = recipe.transform[step.views[0]].view
            total += measure(step, np.stack([view(scan) for scan in scans]), given.device)
        print(f"{name}: {total[0]:.1f} ms against {total[1]:.1f}, {total[1] / total[0]:.2f} times")
