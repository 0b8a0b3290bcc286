"""A decoded image file, and the rules that every format shares."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from lesionflow.arrays import Colour, Grey, Spacing, Tensor
from lesionflow.errors import UserError

MAX_PIXELS = 80_000_000


@dataclass(frozen=True)
class Picture:
    """8-bit pixels, grey or RGB, with what the file's header says about them."""

    pixels: Grey | Colour
    lossy: bool = False
    spacing: Spacing | None = None
    tissue: tuple[int, int, int, int] | None = None
    """Top, bottom, left and right of the ultrasound regions."""

    def grey(self) -> Grey:
        if self.pixels.ndim == 2:
            return self.pixels
        return np.asarray(Image.fromarray(self.pixels).convert("L"))


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise UserError(
            f"{width} by {height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def stretch(values: Tensor, black: float, white: float) -> Grey:
    shifted = np.subtract(values, black, dtype=np.float32)
    shifted *= 255 / ((white - black) or 1)
    return np.clip(np.rint(shifted, out=shifted), 0, 255, out=shifted).astype(np.uint8)


def full_range(values: Tensor) -> tuple[float, float]:
    """Black and white for pixels that come without a window.

    Scanners put 10, 12 or 14 bits in 16-bit files without saying so, so white is the top of the
    smallest of those depths that holds the image. Signed and real values span their own range.
    """
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all():
        raise UserError("some pixels are not finite numbers")
    if values.dtype.kind == "f" or low < 0 or high >= 2**16:
        return float(low), float(high)
    return 0, next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if high < 2**bits)
