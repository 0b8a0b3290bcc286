"""CPU time per image of `texture-gradient`, beside the same features from scikit-image.

    python benchmarks/texture.py MIAS_FOLDER [--films 8]

Both run on one thread. scikit-image's `hog` cannot restrict votes to edges, so values are compared
with `edges: false`, and its time includes no edge detection. Its binary patterns differ where an
interpolated neighbour exactly ties with the centre, which it leaves to rounding error.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops, hog, local_binary_pattern

from lesionflow.arrays import Floats, Grey
from lesionflow.hardware import libraries_on_one_thread
from lesionflow.methods.features import _wlbp
from lesionflow.methods.features.texture_gradient import TextureGradient
from measuring import machine

SIZES = (128, 224, 1024)
PARTS = {"co-occurrence": slice(4), "PHOG": slice(4, 684), "WLBP": slice(684, None)}
BINS = np.array([(*_wlbp.UNIFORM, code).index(code) for code in range(256)])


def peer_haralick(grey: Grey) -> Floats:
    low, high = int(grey.min()), int(grey.max())
    table = np.clip(32 * (np.arange(256) - low) // max(high - low, 1), 0, 31).astype(np.uint8)
    p = graycomatrix(table[grey], [1], np.arange(4) * np.pi / 4, 32, symmetric=True, normed=True)
    rest = []
    for matrix in np.moveaxis(p[:, :, 0], 2, 0):
        sums = np.bincount(np.indices((32, 32)).sum(0).ravel(), matrix.ravel())
        root = np.sqrt(np.maximum(matrix.sum(1), 1e-100))
        values = np.sort(np.abs(np.linalg.eigvalsh(matrix / np.outer(root, root))))
        rest.append([-sums[sums > 0] @ np.log2(sums[sums > 0]), values[-2]])
    return np.r_[graycoprops(p, "ASM").mean(), graycoprops(p, "contrast").mean(), np.mean(rest, 0)]


def peer_phog(grey: Grey) -> Floats:
    """One call for the finest grid, whose sums are the coarser ones."""
    cell = len(grey) // 8
    finest = hog(grey, 8, (cell, cell), (8, 8), block_norm="L1")
    return np.concatenate(
        [finest.reshape(n, 8 // n, n, 8 // n, 8).sum((1, 3)).ravel() for n in (1, 2, 4, 8)]
    )


def peer_wlbp(grey: Grey) -> Floats:
    patterns = BINS[local_binary_pattern(grey, 8, 1).astype(np.uint8)]
    pixels = grey.astype(np.float32)
    rise = ndimage.correlate(pixels, np.array([[1, 1, 1], [1, -8, 1], [1, 1, 1]]))
    angle = np.arctan(_wlbp.GAIN * rise / np.maximum(pixels, 1), dtype=float)
    joint = (((angle / np.pi + 0.5) * 8).astype(np.intp) * 59 + patterns)[1:-1, 1:-1]
    return np.bincount(joint.ravel(), minlength=8 * 59) / joint.size


def peer(grey: Grey) -> Floats:
    return np.concatenate([peer_haralick(grey), peer_phog(grey), peer_wlbp(grey)])


def ours(*, edges: bool) -> Callable[[Grey], Floats]:
    step = TextureGradient(method="texture-gradient", view="film", edges=edges)
    return lambda grey: step.measure((grey[None],))


def timed(measure: Callable[[Grey], Floats], films: Sequence[Grey]) -> tuple[float, Floats]:
    """Milliseconds per film in the best of three passes, and the features."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        rows = [measure(film) for film in films]
        seconds.append(time.process_time() - start)
    return 1000 * min(seconds) / len(films), np.stack(rows)


def differing_codes(grey: Grey) -> tuple[int, int]:
    """Pixels whose pattern differs from scikit-image's: in all, and in a bit that is not a tie."""
    differing = _wlbp.codes(grey) ^ local_binary_pattern(grey, 8, 1).astype(np.uint8)[1:-1, 1:-1]
    signed, tied = grey.astype(np.int16), np.zeros_like(differing)
    for bit in (1, 3, 5, 7):
        y, x = _wlbp.RING[bit]
        corner, a, b = (np.roll(signed, (-i, -j), (0, 1)) for i, j in ((y, x), (y, 0), (0, x)))
        tied |= ((corner == signed) & (a + b == 2 * signed))[1:-1, 1:-1] * np.uint8(1 << bit)
    return int(np.count_nonzero(differing)), int(np.count_nonzero(differing & ~tied))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a folder of PGM or PNG films")
    parser.add_argument("--films", type=int, default=8, help="how many, evenly spaced")
    arguments = parser.parse_args()
    paths = sorted(path for path in arguments.folder.iterdir() if path.suffix in (".pgm", ".png"))
    if not paths or arguments.films < 1:
        parser.error(f"no films to read in {arguments.folder}")
    paths = paths[:: max(len(paths) // arguments.films, 1)][: arguments.films]
    originals = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]
    print(f"{len(paths)} films, {machine()}")
    with libraries_on_one_thread():
        for size in SIZES:
            films = [cv2.resize(f, (size, size), interpolation=cv2.INTER_AREA) for f in originals]
            theirs, expected = timed(peer, films)
            dense, found = timed(ours(edges=False), films)
            default, _ = timed(ours(edges=True), films)
            print(
                f"{size} px: scikit-image {theirs:.2f} ms; without edges {dense:.2f} ms "
                f"({theirs / dense:.1f}x); default {default:.2f} ms ({theirs / default:.1f}x)"
            )
            for name, part in PARTS.items():
                print(
                    f"  largest difference, {name}: {np.abs(found - expected)[:, part].max():.1e}"
                )
            differing, untied = np.sum([differing_codes(film) for film in films], 0)
            share = differing / (len(films) * (size - 2) ** 2)
            print(f"  patterns differ at {share:.2%} of pixels, {untied} of them not at a tie")


if __name__ == "__main__":
    main()
