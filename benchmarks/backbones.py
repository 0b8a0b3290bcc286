"""Milliseconds per image of fusion's backbones, beside plain timm in fp32 on the CPU.

    python benchmarks/backbones.py [--device cuda]

The weights are random, which does not change the time, so this needs no network.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import safetensors.torch
import timm
import torch

from lesionflow.methods.features import _timm
from lesionflow.methods.features.backbone import Backbone

NETWORKS = {"vit_small_patch14_dinov2.lvd142m": 112, "convnext_tiny.fb_in22k": 96}


def measure(name: str, size: int, device: str, weights: Path) -> str:
    safetensors.torch.save_file(timm.create_model(name).state_dict(), weights)
    images = np.random.default_rng(0).integers(256, size=(256, 1, size, size), dtype=np.uint8)
    step = Backbone(method="backbone", name=name, views=("view",), weights=str(weights))
    extract = step.load(step.asset((images[0],)), device)
    alone = extract([(images[-1],)])
    start = time.perf_counter()
    ours = extract([(image,) for image in images])
    middle = time.perf_counter()
    network = _timm.load(name, str(weights), size)
    restart = time.perf_counter()
    with torch.inference_mode():
        plain = torch.cat([network(batch) for batch in torch.tensor(images).float().split(32)])
    each, plain_each = (
        (b - a) / 0.256 for a, b in ((start, middle), (restart, time.perf_counter()))
    )
    cosine = torch.cosine_similarity(torch.tensor(ours), plain).min()
    return (
        f"{name} at {size}, {device} ({step.arithmetic(device)}): {each:.2f} ms; timm on the CPU "
        f"{plain_each:.2f} ms; least cosine {cosine:.6f}; "
        f"same alone as in a batch: {(alone[0] == ours[-1]).all()}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    chosen = parser.parse_args().device
    with tempfile.TemporaryDirectory() as folder:
        for network_name, side in NETWORKS.items():
            print(measure(network_name, side, chosen, Path(folder, "w.safetensors")), flush=True)
