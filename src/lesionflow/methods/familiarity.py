"""Whether an image is of the kind that a model was trained on.

It is judged by texture, at a small size and with no network, so that every recipe has the check.
The constants were set on BUSI, BrEaST, DDTI, mini-MIAS and scikit-image's photographs.
"""

import cv2
import numpy as np

from lesionflow.arrays import Floats, Grey, State
from lesionflow.methods.windows import resized

_SIZE, _SCALES, _QUANTILES = 224, 4, (0.25, 0.6, 0.9)
_BLACK = 8  # Darker pixels are background.
_SLACK = 0.1  # Added to every deviation, since another scanner varies where this one does not.
UNUSUAL_SHARE = 0.05  # of the training images, at most
_USUAL, _TOO_FAR = 4.0, 2.2  # The least usual distance, and the limit as a multiple of that.
# Echoes lie in layers across the beam, so ultrasound has sharp level edges for its contrast.
_LEVEL_EDGES, _LAYERED = (1, 0, 2), -1.5


def _quantiles(values: Floats) -> Floats:
    """As `np.quantile`, whose partition takes several times as long as a whole sort."""
    above, below = np.modf(np.multiply(_QUANTILES, len(values) - 1))
    ranked, at = np.sort(values), below.astype(int)
    return np.asarray(ranked[at] + above * (ranked.take(at + 1, mode="clip") - ranked[at]))


def appearance(pixels: Grey) -> Floats:
    """Logs: of the contrast, then of quantiles of the curvature down and across at each scale."""
    image = resized(pixels, _SIZE, _SIZE).astype(np.float32)
    values = [np.log([image.std() + 1])]
    for _ in range(_SCALES):
        centre = image[1:-1, 1:-1]
        lit = (centre > _BLACK) | ((centre > _BLACK).mean() < 0.05)
        for sides in (image[2:, 1:-1] + image[:-2, 1:-1], image[1:-1, 2:] + image[1:-1, :-2]):
            values.append(np.log(_quantiles(np.abs(sides - 2 * centre)[lit]) + 0.5))
        image = np.asarray(cv2.pyrDown(image))
    return np.concatenate(values, dtype=np.float64)


def _layering(appearances: Floats) -> Floats:
    curvatures = appearances[:, 1:].reshape(-1, _SCALES, 2, len(_QUANTILES))
    return curvatures[:, *_LEVEL_EDGES] - appearances[:, 0]


def _distances(state: State, appearances: Floats) -> Floats:
    offsets = appearances[:, 1:] - state["mean"]
    return np.asarray(np.sqrt((offsets @ state["precision"] * offsets).sum(1)))


def fit_familiarity(appearances: Floats) -> State:
    textures = appearances[:, 1:]
    covariance = np.cov(textures.T) + _SLACK**2 * np.eye(textures.shape[1])
    state = {"mean": textures.mean(0), "precision": np.linalg.inv(covariance)}
    usual = max(float(np.quantile(_distances(state, appearances), 1 - UNUSUAL_SHARE)), _USUAL)
    # Mammograms are about as near to ultrasound as other scanners are, but are never layered.
    least = _LAYERED if np.quantile(_layering(appearances), 0.02) > _LAYERED else -np.inf
    return state | {"limits": np.array([_TOO_FAR * usual, least])}


def is_familiar(state: State, pixels: Grey) -> bool:
    own, (farthest, least_layering) = appearance(pixels)[None], state["limits"]
    return bool(_distances(state, own)[0] <= farthest and _layering(own)[0] >= least_layering)


def is_unusual(state: State, pixels: Grey) -> bool:
    return bool(_distances(state, appearance(pixels)[None])[0] > state["limits"][0] / _TOO_FAR)


def is_ultrasound(state: State) -> bool:
    """Whether the training images were."""
    return bool(state) and bool(np.isfinite(state["limits"][1]))
