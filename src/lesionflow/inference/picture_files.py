"""Writing each prediction's outline and heatmap as PNG files."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from lesionflow.arrays import Colour
from lesionflow.errors import UserError
from lesionflow.inference.predictions import Pictures
from lesionflow.study.ignoring import hide_from_git

_HOT, _OUTLINE = np.array([255, 60, 0], np.float32), (255, 255, 0)


def overlay(pictures: Pictures) -> Colour:
    """The heat is on one scale for every image, so a calm one stays grey."""
    shown = np.dstack([pictures.image] * 3)
    if pictures.heatmap is not None:
        strength = 0.7 * np.interp(pictures.heatmap, (0.15, 0.65), (0, 1)).astype(np.float32)
        shown = (shown + strength[..., None] * (_HOT - shown)).astype(np.uint8)
    if pictures.outline is not None:
        lines, _ = cv2.findContours(pictures.outline.view(np.uint8), cv2.RETR_LIST, 1)
        cv2.drawContours(shown, lines, -1, _OUTLINE, 1 + max(shown.shape) // 1000)
    return shown


class PictureFolder:
    """Keeps the images' folders apart, so that two of one name do not collide."""

    def __init__(self, out: Path, given: Sequence[Path], *, outlined: bool) -> None:
        self._kinds = ["heatmap"] if outlined else ["outline", "heatmap"]
        for path in given:
            if out.resolve().is_relative_to(path.resolve()):
                raise UserError(f"--out {out} lies inside {path}. Choose a folder outside it.")
        homes = (own if own.is_dir() else own.parent for own in map(Path.absolute, given))
        self._out, self._home = out, os.path.commonpath(map(os.path.normpath, homes))
        out.mkdir(parents=True, exist_ok=True)
        hide_from_git(out, ["*.outline.png", "*.heatmap.png"])

    def write(self, file: str, pictures: Pictures | None) -> dict[str, str]:
        """Returns the files written. An earlier answer's files do not outlive it."""
        stem, drawn = self._out / os.path.relpath(file, self._home), {}
        if pictures and pictures.outline is not None and "outline" in self._kinds:
            drawn["outline"] = pictures.outline.view(np.uint8) * np.uint8(255)
        if pictures and pictures.heatmap is not None:
            drawn["heatmap"] = overlay(pictures)
        stem.parent.mkdir(parents=True, exist_ok=True)
        for kind in self._kinds:
            Path(f"{stem}.{kind}.png").unlink(missing_ok=True)
        for kind, picture in drawn.items():
            Image.fromarray(picture).save(f"{stem}.{kind}.png", compress_level=1)
        return {f"{kind}_file": f"{stem}.{kind}.png" for kind in drawn}
