"""The five BI-RADS descriptors of a mass on ultrasound, by fixed rules on its outline and echoes.

Cut-offs were set on the odd-numbered cases of BrEaST. `benchmarks/descriptors.py` measures
agreement with its radiologists on the even ones.
"""

import numpy as np

from lesionflow.methods.data import Scan
from lesionflow.methods.features._lesion import Lesion

# The outline's length over its best ellipse's, and that ellipse's short axis over its long one.
_IRREGULAR, _ROUND = 1.055, 0.9
# Grey as a share of the surrounding tissue's, which stands in for BI-RADS's subcutaneous fat.
_ANECHOIC, _ISOECHOIC, _HYPERECHOIC = 0.28, 0.9, 1.1
# Log of the grey under the lesion over the grey on either side at that depth.
_SHADOWING, _ENHANCEMENT = -0.25, 0.4


def _echo_pattern(lesion: Lesion) -> str:
    relative = lesion.values / max(float(np.median(lesion.surroundings())), 1)
    level = np.median(relative)
    if level < _ANECHOIC:
        return "anechoic"
    if level > _ISOECHOIC:
        return "hyperechoic" if level > _HYPERECHOIC else "isoechoic"
    fluid, bright = np.mean(relative < _ANECHOIC), np.mean(relative >= 1)
    if fluid > 0.3 and bright > 0.1:
        return "complex cystic and solid"
    return "heterogeneous" if bright > 0.25 else "hypoechoic"


def _posterior_features(lesion: Lesion) -> str:
    under, sides = lesion.behind()
    if under.size < 2 or not sides.size:
        return "not assessable"
    # Ten grey levels are added so that noise in black tissue does not count.
    whole, *halves = (
        np.log((part.mean() + 10) / (sides.mean() + 10))
        for part in (under, *np.array_split(under, 2))
    )
    if min(halves) < _SHADOWING and max(halves) > _ENHANCEMENT:
        return "combined"
    return "shadowing" if whole < _SHADOWING else "enhancement" if whole > _ENHANCEMENT else "none"


def describe_lesion(scan: Scan) -> dict[str, str]:
    """The shape, orientation, margin, echo pattern and posterior features of the largest part."""
    if scan.region is None or not scan.region.any():
        raise ValueError("BI-RADS descriptors need a region, but the scan has none.")
    lesion = Lesion(scan.pixels, scan.region, scan.pixel_aspect())
    # The margin rests on the outline too: the contrast across it only lowered agreement.
    irregular = lesion.circumference()[0] > _IRREGULAR
    is_round = lesion.outline.minor > _ROUND * lesion.outline.major
    shape = "irregular" if irregular else "round" if is_round else "oval"
    # BI-RADS counts a round mass as not parallel.
    parallel = shape != "round" and lesion.orientation() < 45
    return {
        "shape": shape,
        "orientation": "parallel" if parallel else "not parallel",
        "margin": "not circumscribed" if irregular else "circumscribed",
        "echo_pattern": _echo_pattern(lesion),
        "posterior_features": _posterior_features(lesion),
    }
