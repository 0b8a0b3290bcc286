"""Simulated ultrasound lesions, for the demo and for tests."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from lesionflow.arrays import Floats, Grey, Mask


@dataclass(frozen=True)
class Scanner:
    size: int
    grain: float
    """The width of the point spread across the beam, in pixels."""
    dynamic_range: float
    """Decibels from black to white."""
    gain: float


SCANNERS = {"site-a": Scanner(176, 1.3, 50, 0), "site-b": Scanner(192, 1.7, 44, -3)}
"""The second is another scanner, but not so unlike the first that `predict` would refuse it."""


def _smooth_noise(rng: np.random.Generator, size: int, across: float, down: float) -> Floats:
    noise = cv2.GaussianBlur(rng.normal(size=(size, size)), (0, 0), sigmaX=across, sigmaY=down)
    return np.asarray(noise / noise.std(), float)


def _outline(rng: np.random.Generator, size: int, suspicion: float) -> Mask:
    x, y = size * rng.uniform(0.38, 0.62), size * rng.uniform(0.32, 0.48)
    rows, columns = np.mgrid[:size, :size]
    radius = size * rng.uniform(0.11, 0.18)
    tallness = np.clip(0.62 + 0.25 * suspicion + rng.normal(0, 0.12), 0.4, 1.2)
    across, down = (columns - x) / radius, (rows - y) / (radius * tallness)
    angle = np.arctan2(down, across)
    roughness = np.clip(0.025 + 0.04 * suspicion + rng.normal(0, 0.02), 0.005, 0.1)
    lobes = sum(rng.normal() * np.cos(k * angle + rng.uniform(0, 7)) for k in range(3, 9))
    return np.asarray(np.hypot(across, down) < np.maximum(1 + roughness * lobes, 0.4))


def phantom(rng: np.random.Generator, scanner: Scanner, *, malignant: bool) -> tuple[Grey, Mask]:
    """Malignant lesions tend to be taller, rougher and shadowed, but the classes overlap."""
    size, suspicion = scanner.size, float(malignant) + rng.normal(0, 0.35)
    mask = _outline(rng, size, suspicion)
    lesion = cv2.GaussianBlur(mask.astype(float), (0, 0), max(1.2 + suspicion, 0.6))
    behind = np.cumsum(lesion, axis=0) / lesion.sum(0).max()
    decibels = (
        2.5 * _smooth_noise(rng, size, 14, 2)
        - rng.uniform(9, 15) * lesion
        + (2 - 5 * suspicion + rng.normal(0, 2.5)) * behind
        - np.linspace(0, 5, size)[:, None]
    )
    # The envelope of a complex Gaussian field is Rayleigh speckle.
    speckle = np.hypot(*(_smooth_noise(rng, size, scanner.grain, 0.8) for _ in range(2)))
    level = 0.5 + (decibels + 20 * np.log10(speckle) + scanner.gain) / scanner.dynamic_range
    return (255 * np.clip(level, 0, 1)).astype(np.uint8), mask


def write_site(folder: Path, scanner: Scanner, patients: int, seed: int) -> None:
    """`<class>/<patient>/scan.png`, each with its mask. Two in five lesions are malignant."""
    rng = np.random.default_rng(seed)
    for patient in range(patients):
        malignant = patient % 5 < 2
        pixels, mask = phantom(rng, scanner, malignant=malignant)
        own = folder / ("malignant" if malignant else "benign") / f"sim{patient:04}"
        own.mkdir(parents=True)
        Image.fromarray(pixels).save(own / "scan.png")
        Image.fromarray(mask).save(own / "scan_mask.png")
