"""Warm `fusion-auto` prediction beside the same networks in plain torch, and the service loaded.

python benchmarks/serving.py BUNDLE FOLDER [--requests 1000]
"""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import httpx
import numpy as np
import torch

from lesionflow import load_model
from lesionflow.inference.predictions import Request
from lesionflow.inference.requests import gather
from lesionflow.methods.features._frozen import Frozen
from lesionflow.methods.features._timm import Embedding
from measuring import machine, served

CLIENTS = 8


def in_torch(step: Frozen, asset: bytes, device: str):
    """Stands in for the embedder, so that both sides share all but the backbone's runtime."""
    networks = {}

    def embed(samples):
        images = torch.stack([torch.tensor(view).float() for (view,) in samples])
        if not networks:
            networks[0] = Embedding(step.name, step.weights, images.shape[1:], step._output())
        with torch.inference_mode():
            return networks[0](images).numpy()[:, None]

    return embed


def warm(bundle: Path, images: list[bytes]) -> None:
    models = {"lesionflow": load_model(bundle)}
    with mock.patch.object(Frozen, "_embedder", in_torch):
        models["plain torch"] = load_model(bundle)
    times = []
    for name, model in models.items():
        model.predict(images[0])
        list(model.predict_many(map(Request, images[:2])))
        seconds = []
        for image in images[:12]:
            start = time.perf_counter()
            model.predict(image)
            seconds.append(time.perf_counter() - start)
        start = time.perf_counter()
        many = list(model.predict_many(map(Request, images[:32])))
        each = (time.perf_counter() - start) / len(many)
        times.append((statistics.median(seconds), each))
        print(
            f"{name:14}one image {1000 * statistics.median(seconds):4.0f} ms, in a batch "
            f"{1000 * each:4.0f} ms, p = {many[0].probabilities[model.classes[-1]]:.4f}"
        )
    print("{:.2f} times as fast alone, and {:.2f} in a batch".format(*np.divide(*times[::-1])))


def loaded(bundle: Path, images: list[bytes], count: int) -> None:
    with served("serve", "--model", bundle, "--port", 0) as (server, url), httpx.Client() as client:

        def ask(number: int) -> tuple[int, float]:
            files = {"images": images[number % len(images)]}
            status = client.post(f"{url}/predict", files=files, timeout=120).status_code
            return status, server.memory_info().rss / 1e9

        start = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as clients:
            statuses, sizes = zip(*clients.map(ask, range(count)), strict=True)
        rate = count / (time.perf_counter() - start)
    fifths = (max(sizes[n * count // 5 : (n + 1) * count // 5]) for n in range(5))
    print(
        f"{count:,} requests from {CLIENTS} clients: {count - statuses.count(200)} errors, "
        f"{rate:.1f} a second; GB in each fifth: {', '.join(f'{own:.2f}' for own in fifths)}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--requests", type=int, default=1000)
    given = parser.parse_args()
    scans = [Path(own.image).read_bytes() for own in gather([given.folder], [])]
    print(machine())
    warm(given.bundle, scans)
    if given.requests:
        loaded(given.bundle, scans, given.requests)
