"""The bandelet transform against a NumPy reference, on one thread, with the outputs compared.

    python benchmarks/bandelet.py [FOLDER ...]

Each folder adds a few of its images to the simulated ones. The reference loops over squares, and
takes all of a square's directions through one matrix product.
"""

import argparse
import functools
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pywt
from PIL import Image
from threadpoolctl import threadpool_limits

from lesionflow.arrays import Floats, Ints
from lesionflow.datasets.phantoms import Scanner, phantom
from lesionflow.methods.wavelets.bandelet import Band, Square, bandelet_transform

SIZE = 512
TIE = 1e-9


class Reference(NamedTuple):
    cost: float
    squares: list[Square]
    coefficients: Floats


@functools.cache
def candidates(side: int, wavelet: str) -> tuple[list[float], Ints, Floats]:
    """The angles, their orderings, and the matrix of the 1-D transform."""
    angles = [step * np.pi / (2 * side) for step in range(2 * side)]
    y, x = np.indices((side, side)).reshape(2, -1)
    orders = [
        np.lexsort((x * np.cos(a) + y * np.sin(a), (y * np.cos(a) - x * np.sin(a)).round(9)))
        for a in angles
    ]
    parts = [np.eye(side * side)]
    while parts[0].shape[1] > 1:
        parts[:1] = pywt.dwt(parts[0], wavelet, "periodization")
    return angles, np.array(orders), np.hstack(parts)


def best_leaf(
    square: Floats, threshold: float, wavelet: str = "haar"
) -> tuple[float, float | None, Floats]:
    """The cost, angle and coefficients of a square that is not split."""
    angles, orders, basis = candidates(len(square), wavelet)
    flat, bit = square.ravel(), 3 / 28 * threshold**2
    options = np.concatenate([flat[None], flat[orders] @ basis])
    costs = np.where(np.abs(options) > threshold * (1 + TIE), 7 * bit, options**2).sum(axis=1)
    costs[1:] += np.log2(len(angles)) * bit
    best = (costs <= costs.min() + TIE * threshold**2).argmax()
    return costs[best] + bit, angles[best - 1] if best else None, options[best]


def reference_band(
    band: Floats, threshold: float, smallest: int = 4, largest: int = 16, wavelet: str = "haar"
) -> Reference:
    """For a band made of whole largest squares."""

    def prune(top: int, left: int, side: int) -> tuple[float, list[tuple[Square, Floats]]]:
        square = band[top : top + side, left : left + side]
        cost, angle, values = best_leaf(square, threshold, wavelet)
        if side > smallest:
            half = side // 2
            children = [prune(top + y, left + x, half) for y in (0, half) for x in (0, half)]
            split = sum(own for own, _ in children) + 3 / 28 * threshold**2
            if cost >= split - TIE * threshold**2:
                return split, [leaf for _, leaves in children for leaf in leaves]
        return cost, [(Square(top, left, side, angle), values)]

    total, squares, coefficients = 0.0, [], np.empty(band.shape)
    for row, column in np.ndindex(band.shape[0] // largest, band.shape[1] // largest):
        cost, leaves = prune(row * largest, column * largest, largest)
        total += cost
        for square, values in leaves:
            top, left, side, _ = square
            coefficients[top : top + side, left : left + side] = values.reshape(side, side)
            squares.append(square)
    return Reference(total, squares, coefficients)


def reference_transform(image: Floats, threshold: float, wavelet: str = "db2") -> list[Reference]:
    levels = pywt.wavedec2(image, wavelet, "periodization", level=2)[1:]
    return [reference_band(band, threshold) for level in levels for band in level]


def same(band: Band, reference: Reference) -> bool:
    """The geometry exactly, and the numbers to rounding."""
    return bool(
        set(band.squares()) == set(reference.squares)
        and np.allclose(band.coefficients, reference.coefficients, rtol=0, atol=1e-8)
        and np.isclose(band.cost, reference.cost, rtol=1e-9)
    )


def images(folders: list[Path], count: int) -> Iterator[tuple[str, Floats]]:
    rng = np.random.default_rng(0)
    y, x = np.indices((SIZE, SIZE))
    yield "slanted edge, flat elsewhere", 200.0 * (y > 0.4 * x + 150)
    yield "phantom", phantom(rng, Scanner(SIZE, 1.3, 50, 0), malignant=True)[0].astype(float)
    yield "noise, no square spared", rng.integers(0, 256, (SIZE, SIZE)).astype(float)
    for folder in folders:
        found = sorted(p for p in folder.rglob("*") if p.suffix in (".jpg", ".pgm", ".png"))
        scans = [p for p in found if "mask" not in p.stem and "tumor" not in p.stem]
        if not scans:
            sys.exit(f"found no images under {folder}")
        for index in rng.permutation(len(scans))[:count]:
            grey = Image.open(scans[index]).convert("L").resize((SIZE, SIZE))
            yield f"{folder.name}/{scans[index].name}", np.asarray(grey, float)


def fastest(work: Callable[[], object], repeats: int) -> float:
    """Milliseconds of CPU time."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the bandelet transform against NumPy.")
    parser.add_argument("folders", type=Path, nargs="*", help="hold real images")
    parser.add_argument("--count", type=int, default=2, help="images from each folder")
    parser.add_argument("--threshold", type=float, default=30.0)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    print(f"{'image':40} {'NumPy ms':>9} {'ours ms':>8} {'ratio':>6}")
    for name, image in images(given.folders, given.count):
        ours = functools.partial(bandelet_transform, image, given.threshold)
        reference = functools.partial(reference_transform, image, given.threshold)
        if not all(same(*pair) for pair in zip(ours().bands(), reference(), strict=True)):
            sys.exit(f"{name}: the outputs differ")
        slow, fast = fastest(reference, given.repeats), fastest(ours, given.repeats)
        print(f"{name:40} {slow:9.0f} {fast:8.1f} {slow / fast:6.1f}")
    print("The outputs are the same on every image.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
