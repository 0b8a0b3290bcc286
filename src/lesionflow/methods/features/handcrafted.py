"""A named pool of 94 shape, texture and contrast features.

The families are those of Table 2 in "Breast Ultrasound Computer-Aided Diagnosis System Based on
Mass Irregularity Features in Frequency Domain", which does not list its own 94.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from lesionflow.arrays import Floats, Grey, Mask
from lesionflow.errors import suggest
from lesionflow.methods.data import Scan
from lesionflow.methods.descriptors import describe_lesion
from lesionflow.methods.features import _cooccurrence
from lesionflow.methods.features._lesion import Lesion
from lesionflow.methods.features._region import RegionExtractor
from lesionflow.methods.steps import Inputs
from lesionflow.schema import listed


class Family(NamedTuple):
    """Without `parts`, a family is one feature of its own name."""

    measure: Callable[[Lesion], Floats | list[float] | float]
    parts: Sequence[str | int] = ()


def _ellipse_distance(lesion: Lesion) -> list[float]:
    distance = np.abs(lesion.outline.off_ellipse())
    return [float(distance.mean()), float(distance.max())]


def _distance_phase(lesion: Lesion) -> Floats:
    """Cosines, because an angle jumps at 180 degrees. A term that vanishes has no phase: 0."""
    terms = lesion.outline.distance_terms()[:8]
    cosines: Floats = terms.real / np.maximum(np.abs(terms), 1e-4)
    return cosines


FAMILIES = {
    "sgld": Family(Lesion.texture, _cooccurrence.NAMES),
    "shape_context": Family(lambda one: one.outline.shape_context_terms(), range(2, 31)),
    "distance_magnitude": Family(lambda one: abs(one.outline.distance_terms()[:10]), range(1, 11)),
    "distance_phase": Family(_distance_phase, range(1, 9)),
    "intensity": Family(Lesion.intensity, ("mean", "deviation", "skewness")),
    "gradient": Family(Lesion.gradient, ("inside", "edge")),
    "orientation": Family(Lesion.orientation),
    "depth_to_width": Family(lambda one: one.height / one.width),
    "ellipse_distance": Family(_ellipse_distance, ("mean", "max")),
    "tissue_contrast": Family(Lesion.tissue_contrast, ("surround", "margin")),
    "posterior_contrast": Family(Lesion.posterior_contrast, ("mass", "dark_side", "bright_side")),
    "histogram_change": Family(Lesion.histogram_change, ("hellinger", "kolmogorov")),
    "lobulations": Family(lambda one: one.outline.lobulations()),
    "protuberances": Family(lambda one: len(one.outline.corners()[0])),
    "depressions": Family(lambda one: len(one.outline.corners()[1])),
    "lobulation_index": Family(lambda one: one.outline.lobulation_index()),
    "elliptic_circumference": Family(Lesion.circumference, ("outline", "hull")),
}


def checked_families(given: Iterable[str]) -> tuple[str, ...]:
    """In the pool's order, each once."""
    chosen = list(given)
    for name in chosen:
        if name not in FAMILIES:
            raise ValueError(f"unknown family '{name}'. {suggest(name, FAMILIES)}")
    if not chosen:
        raise ValueError(f"expected at least one family. {suggest('', FAMILIES)}")
    return tuple(name for name in FAMILIES if name in chosen)


def feature_names(families: Iterable[str] = FAMILIES) -> list[str]:
    return [
        name
        for family in families
        for name in [f"{family}_{part}" for part in FAMILIES[family].parts] or [family]
    ]


def handcrafted(
    pixels: Grey, region: Mask, aspect: float = 1.0, families: Iterable[str] = FAMILIES
) -> Floats:
    """The features of the region's largest part, in the order of `feature_names`."""
    lesion = Lesion(pixels, region, aspect)
    values = [FAMILIES[family].measure(lesion) for family in families]
    return np.concatenate(values, axis=None, dtype=np.float32)


class Handcrafted(RegionExtractor):
    """Texture, Fourier, outline and contrast features of the region. Needs no weights."""

    families: Annotated[
        tuple[str, ...], BeforeValidator(listed), AfterValidator(checked_families)
    ] = Field(tuple(FAMILIES), description="The families to measure")

    def names(self) -> tuple[str, ...]:
        return tuple(feature_names(self.families))

    def describe(self, scan: Scan) -> dict[str, str]:
        return describe_lesion(scan)

    def load(self, asset: bytes, device: str) -> Callable[[Sequence[Inputs]], Floats]:
        # No threads: the arrays are so small that they would only queue for the interpreter.
        return lambda samples: np.stack(
            [
                handcrafted(pixels, region, aspect.item(), self.families)
                for pixels, region, aspect in samples
            ]
        )


STEP = Handcrafted
