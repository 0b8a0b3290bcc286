"""A lesion's outline as a closed curve: its Fourier descriptors, best ellipse and lobes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lesionflow.arrays import Floats, Ints, Mask, Tensor

Curve = NDArray[np.complexfloating]
"""The corners of a closed polygon, as x + iy."""

POINTS = 256
RINGS, SECTORS = 5, 12

# Each ring's inner edge, as a share of the largest radius. The last ring reaches the centroid.
_RING_EDGES = 4.0 ** (-np.arange(1, RINGS) / RINGS)
# Corners are judged between chords of this many points, and must turn by this many radians.
_CHORD, _CONVEX, _CONCAVE = 8, np.radians(45), np.radians(20)
# A lobule rises this far above the best ellipse, as a share of the ellipse's radius.
_LOBULE = 0.05


def _ahead(values: Tensor, steps: int = 1) -> Tensor:
    """np.roll backwards, without its overhead."""
    return np.concatenate((values[steps:], values[:steps]))


def _triangles(curve: Curve) -> Floats:
    """The signed area between the origin and each side."""
    areas: Floats = (curve.conj() * _ahead(curve)).imag / 2
    return areas


def length(curve: Curve) -> float:
    return float(np.abs(_ahead(curve) - curve).sum())


def _runs(flags: Mask) -> Ints:
    """The middle of each run of True around a circle."""
    starts = np.flatnonzero(flags & ~_ahead(flags, -1))
    ends = np.flatnonzero(flags & ~_ahead(flags))
    if len(starts) and ends[0] < starts[0]:
        ends = np.append(ends[1:], ends[0] + len(flags))
    return np.sort((starts + ends) // 2 % len(flags))


@dataclass(frozen=True)
class Outline:
    """Evenly spaced points around the centroid, starting from the farthest.

    They are turned so that the best ellipse, the one with the same second moments, lies along
    the real axis. `tilt` is that turn, and `major` and `minor` are the ellipse's half axes.
    """

    points: Curve
    tilt: float
    major: float
    minor: float

    @classmethod
    def of(cls, curve: Curve) -> Self:
        """From a polygon with some area, in either direction and from any starting point."""
        curve = curve - curve.mean()
        if _triangles(curve).sum() < 0:
            curve = curve[::-1]
        areas = _triangles(curve)
        curve = curve - areas @ (curve + _ahead(curve)) / (3 * areas.sum())
        curve = _ahead(curve, int(np.abs(curve).argmax()))
        after, areas = _ahead(curve), _triangles(curve)
        # The means of |z|^2 and z^2 over the polygon, summed triangle by triangle.
        weights = areas / (6 * areas.sum())
        spread = weights @ (np.abs(curve) ** 2 + np.abs(after) ** 2 + (curve * after.conj()).real)
        stretch = weights @ (curve**2 + after**2 + curve * after)
        major, minor = np.sqrt(2 * (spread + np.array([1, -1]) * abs(stretch)))
        tilt = float(np.angle(stretch) / 2)
        along = np.append(0, np.abs(after - curve).cumsum())
        even = np.arange(POINTS) * along[-1] / POINTS
        points = np.interp(even, along, np.append(curve, curve[0])) * np.exp(-1j * tilt)
        # An axis has two ends: the one nearer the farthest point is taken as angle zero.
        return cls(points if points[0].real >= 0 else -points, tilt, major, minor)

    def shape_context(self) -> Ints:
        """Counts of points by ring, outermost first, and by sector."""
        radius = np.abs(self.points)
        ring = (radius[:, None] < radius.max() * _RING_EDGES).sum(1)
        # Sectors are centred on the axes, where a symmetric outline has points exactly.
        sector = np.rint(np.angle(self.points) * SECTORS / (2 * np.pi)).astype(int) % SECTORS
        counts = np.bincount(ring * SECTORS + sector, minlength=RINGS * SECTORS)
        return counts.reshape(RINGS, SECTORS)

    def shape_context_terms(self) -> Floats:
        """|a_n / a_1| of the flattened histogram for n from 2 to 30 (the paper's equation 3)."""
        magnitudes = np.abs(np.fft.rfft(self.shape_context().ravel()))
        terms: Floats = magnitudes[2:] / max(magnitudes[1], 1)  # a_1 is floored at one point
        return terms

    def distance_terms(self) -> Curve:
        """a_n / a_0 of the centroid distance, from n = 1. Here a_1 is 0 for any ellipse."""
        terms = np.fft.rfft(np.abs(self.points))
        normalised: Curve = terms[1:] / terms[0].real
        return normalised

    def off_ellipse(self) -> Floats:
        """How far each point lies outside the best ellipse, as a share of the radius there."""
        off: Floats = np.hypot(self.points.real / self.major, self.points.imag / self.minor) - 1
        return off

    def ellipse_length(self) -> float:
        """Ramanujan's approximation."""
        a, b = self.major, self.minor
        return float(np.pi * (3 * (a + b) - np.sqrt((3 * a + b) * (a + 3 * b))))

    def lobulations(self) -> int:
        return len(_runs(self.off_ellipse() > _LOBULE))

    def corners(self) -> tuple[Ints, Ints]:
        """Where the protuberances are, and where the depressions are."""
        onward = _ahead(self.points, _CHORD) - self.points
        turn = np.angle(onward * _ahead(onward, -_CHORD).conj())
        return _runs(turn > _CONVEX), _runs(turn < -_CONCAVE)

    def lobulation_index(self) -> float:
        """(Largest - smallest) / mean area of the lobes cut off between adjacent depressions."""
        _, depressions = self.corners()
        if len(depressions) < 2:
            return 0.0
        arcs = np.split(_ahead(self.points, depressions[0]), depressions[1:] - depressions[0])
        ends = self.points[_ahead(depressions)]
        lobes = [np.append(arc, end) for arc, end in zip(arcs, ends, strict=True)]
        areas = np.abs([_triangles(lobe).sum() for lobe in lobes])
        return float(np.ptp(areas) / (areas.mean() or 1))
