"""Prediction from Python and over HTTP, with one bundle on one folder of outlined images.

python benchmarks/interfaces.py BUNDLE FOLDER [--most 100]
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import httpx

from measuring import Measured, served, watched

_BATCH, _BATCH_BYTES = 64, 10**8


def _timed(label: str, pid: int, work: Callable[[], object], times: int = 1) -> None:
    seconds = []
    with watched(pid) as sizes:
        for _ in range(times):
            start = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - start)
    print(f"{label:44}{Measured(statistics.median(seconds), max(sizes))}", flush=True)


def main(bundle: Path, folder: Path, most: int | None) -> None:
    from lesionflow import load_model
    from lesionflow.inference.requests import gather

    found = [own for own in gather([folder], []) if "normal" not in Path(own.image).name]
    requests, model = [own for own in found if len(own.masks) == 1][:most], load_model(bundle)
    name, count = model.name, f"{len(requests):,} images"

    def in_python(some: list) -> None:
        assert all(answer.probabilities for answer in model.predict_many(some))

    _timed(f"Python, {name}, one image", os.getpid(), lambda: in_python(requests[:1]), 9)
    _timed(f"Python, {name}, {count}", os.getpid(), lambda: in_python(requests))
    with served("serve", "--model", bundle, "--port", 0) as (server, url), httpx.Client() as client:
        size = max(min(_BATCH, _BATCH_BYTES // os.stat(requests[0].image).st_size), 1)  # noqa: PTH116

        def over_http(some: list) -> None:
            for start in range(0, len(some), size):
                files = [
                    (key, Path(file).read_bytes())
                    for own in some[start : start + size]
                    for key, file in (("images", own.image), ("masks", own.masks[0]))
                ]
                client.post(f"{url}/predict", files=files, timeout=600).raise_for_status()

        _timed(f"HTTP, {name}, one image", server.pid, lambda: over_http(requests[:1]), 9)
        _timed(f"HTTP, {name}, {count}", server.pid, lambda: over_http(requests))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--most", type=int)
    main(**vars(parser.parse_args()))
