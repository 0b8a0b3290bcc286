"""From the bytes of an image file to upright 8-bit pixels."""

import atexit
import io
import queue
import warnings
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from lesionflow.datasets.files import has_dicom_magic
from lesionflow.datasets.picture import MAX_PIXELS, Picture, check_size, full_range, stretch
from lesionflow.errors import UserError

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "PPM")
_idle_workers: "queue.SimpleQueue[Any]" = queue.SimpleQueue()
warnings.filterwarnings("ignore", module="PIL")  # about odd metadata, or sizes that we refuse


@atexit.register
def _stop_workers() -> None:
    while not _idle_workers.empty():
        _idle_workers.get().shutdown()


def is_dicom(data: bytes) -> bool:
    """With the usual preamble, or bare, starting at its first group of tags."""
    return has_dicom_magic(data) or data[:2] in (b"\x02\x00", b"\x08\x00")


def _on_black(image: Image.Image) -> Image.Image:
    """Transparent pixels can hide any colour."""
    layered = image if image.mode == "RGBA" else image.convert("RGBA")
    alpha = layered.getchannel("A")
    if alpha.getextrema()[0] == 255:
        return layered.convert("RGB")
    flat = Image.new("RGB", image.size)
    flat.paste(layered, mask=alpha)
    return flat if flat.getbbox() or not alpha.getbbox() else alpha  # drawn in black on nothing


def _raster(data: bytes) -> Picture:
    image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
    check_size(image.height, image.width)
    lossy = image.format in ("JPEG", "MPO")
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        return Picture(stretch(values, *full_range(values)))
    if image.has_transparency_data:
        image = _on_black(image)
    mode = "L" if image.mode in ("1", "L") else "RGB"
    return Picture(np.asarray(image if image.mode == mode else image.convert(mode)), lossy)


def decode(data: bytes) -> Picture:
    """The content decides the format, not the file's name."""
    try:
        if is_dicom(data):
            from lesionflow.datasets import dicom

            return dicom.decode(data)
        return _raster(data)
    except (UserError, MemoryError):
        raise
    except UnidentifiedImageError as error:
        raise UserError("not a PNG, JPEG, BMP, TIFF, PGM or DICOM image") from error
    except Image.DecompressionBombError as error:
        raise UserError(f"over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except Exception as error:  # decoders raise nearly every type on damaged data
        raise UserError(f"cannot be decoded ({' '.join(str(error).split())[:200]})") from error


def decode_guarded(data: bytes) -> Picture:
    """`decode`, with compressed DICOM in a worker process.

    Its native decoders hold the interpreter's lock, and some abort the process on damaged data.
    """
    if not is_dicom(data):
        return decode(data)
    from lesionflow.datasets import dicom

    if not dicom.is_compressed(data):
        return decode(data)
    import loky

    try:
        worker = _idle_workers.get_nowait()
    except queue.Empty:
        worker = loky.ProcessPoolExecutor(1, timeout=10, env={"PYTHONFAULTHANDLER": ""})
    outcome = worker.submit(decode, data)
    if isinstance(outcome.exception(), loky.BrokenProcessPool):
        raise UserError("cannot be decoded (its compressed pixels are damaged)")
    _idle_workers.put(worker)
    picture: Picture = outcome.result()
    return picture
