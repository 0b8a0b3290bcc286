"""What file and folder names say: which files are masks, of which image, and path fields."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from lesionflow.datasets.files import DICOM_SUFFIXES, PICTURE_SUFFIXES
from lesionflow.datasets.labels import plain
from lesionflow.errors import UserError

_MASK = r"(masks?|seg|segs|segmentations?|gt|ground ?truths?|outlines?|annotations?|labels?)"
_IMAGE = r"(images?|imgs?|originals?|scans?|dicoms?|pngs?)"
_MASK_FOLDER = re.compile(rf"((train|val|test|lesion|tumou?r) )?{_MASK}")
_ROLE_WORD = re.compile(rf"\b({_MASK}|{_IMAGE})\b")
_MASK_SUFFIX = re.compile(rf"[ _.\-]{_MASK}([ _\-]?\d{{1,2}})?$", re.IGNORECASE)
# These mark a mask only beside an image that has the rest of the name.
_WEAK_SUFFIX = re.compile(r"[ _\-](tumou?r|lesion|roi|contour)$", re.IGNORECASE)
_MASK_PREFIX = re.compile(rf"^{_MASK}[ _\-]", re.IGNORECASE)
_IMAGE_PREFIX = re.compile(rf"^{_IMAGE}[ _\-]", re.IGNORECASE)
_MASK_ALONE = re.compile(rf"{_MASK}([ _\-]?\d{{1,2}})?", re.IGNORECASE)
_SUFFIXES = (*PICTURE_SUFFIXES, *DICOM_SUFFIXES, ".json")


def folders(name: str) -> list[str]:
    return name.split("/")[:-1]


def stem(name: str) -> str:
    """The last part without its extension. The end of a DICOM UID is not an extension."""
    last = name.rpartition("/")[2]
    return last.rpartition(".")[0] if last.lower().endswith(_SUFFIXES) else last


def beside(name: str, other: str) -> str:
    """The name of the file `other` in the folder of the file `name`."""
    return "/".join([*folders(name), other])


@lru_cache(4096)
def without_role(folder: str) -> str:
    """'train_images' and 'train_masks' both give 'train'."""
    return plain(_ROLE_WORD.sub("", plain(folder)))


@lru_cache(4096)
def _holds_masks(folder: str) -> bool:
    return bool(_MASK_FOLDER.fullmatch(plain(folder)))


def _in_mask_folder(name: str) -> bool:
    return any(map(_holds_masks, folders(name)))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def pair_masks(names: Iterable[str]) -> tuple[dict[str, list[str]], list[str]]:
    """Each image with its masks, and the masks that belong to no image or to several.

    A mask has a suffix or prefix such as `_mask`, or lies in a folder such as `masks`.
    """

    def place(name: str) -> tuple[str, ...]:
        return tuple(filter(None, map(without_role, folders(name))))

    def bare(name: str) -> str:
        short = _WEAK_SUFFIX.sub("", stem(name))
        own = short if beside(name, short) in stems else stem(name)
        return _MASK_PREFIX.sub("", _MASK_SUFFIX.sub("", own))

    names = list(names)
    stems = {beside(name, stem(name)) for name in names}
    wrapped = all(map(_in_mask_folder, names))  # then the folder's name tells nothing apart
    masks = {
        name
        for name in names
        if bare(name) != stem(name)
        or _MASK_ALONE.fullmatch(stem(name))
        or (not wrapped and _in_mask_folder(name))
    }
    paired: dict[str, list[str]] = {name: [] for name in names if name not in masks}
    index: dict[object, list[str]] = defaultdict(list)
    for name in paired:
        index[place(name)].append(name)
        for own in {_folded(stem(name)), _folded(_IMAGE_PREFIX.sub("", stem(name)))}:
            for where in {place(name), "", *place(name)}:
                index[where, own].append(name)
    orphans = []
    for mask in sorted(masks):
        keys = [_folded(bare(mask)), _folded(stem(bare(mask)))]
        owners = next(filter(None, (index.get((place(mask), key)) for key in keys)), None)
        if not owners and _MASK_ALONE.fullmatch(stem(mask)):
            owners = index.get(place(mask))
        if not owners and _in_mask_folder(mask):
            # One flat folder of masks may serve images in class folders, or number its masks.
            numbered = re.sub(r"[_\-]\d{1,2}$", "", keys[0])
            innermost = ("", *place(mask))[-1]
            key = (innermost, keys[0]) if ("", keys[0]) in index else (place(mask), numbered)
            nearby = index.get(key, [])
            owners = [name for name in nearby if set(place(mask)) <= set(place(name))]
        if owners and len(owners) == 1:
            paired[owners[0]].append(mask)
        else:
            orphans.append(mask)
    return paired, orphans


class Finder:
    """Finds files from the way that a table or an annotation refers to them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for name in names:
            parts = _folded(name).split("/")
            for start in range(len(parts)):
                self._by_name["/".join(parts[start:])].append(name)
                self._by_stem["/".join([*parts[start:-1], stem(parts[-1])])].append(name)

    def find(self, reference: str) -> list[str]:
        """The files whose last path parts are the reference's, with or without the extension."""
        parts = [part for part in re.split(r"[\\/]", _folded(reference)) if part not in ("", ".")]
        for start in range(len(parts)):
            tail = "/".join(parts[start:])
            found = self._by_name.get(tail) or self._by_stem.get(tail, [])
            # A reference may start above the source, but may not name another folder within it.
            whole = [name for name in found if name.count("/") == tail.count("/")]
            if whole or (found and not start):
                return whole or found
        return []


def path_pattern(template: str) -> re.Pattern[str]:
    """`{name}` is a field and `*` is anything, both within one part. It matches a path's end."""
    pieces = re.split(r"(\{[A-Za-z]\w*\}|\*)", template)
    fields = [piece for piece in pieces[1::2] if piece != "*"]
    if not fields or len(set(fields)) < len(fields) or len(pieces) > 17:
        raise UserError(
            f"The pattern '{template}' needs one to eight wildcards and differently named fields, "
            "as in {patient}/{side}/*."
        )
    regex = "".join(
        re.escape(piece)
        if i % 2 == 0
        else "[^/]*"
        if piece == "*"
        else f"(?P<{piece[1:-1]}>[^/]+?)"
        for i, piece in enumerate(pieces)
    )
    return re.compile(rf"(?:^|/){regex}(?:\.[A-Za-z]{{3,5}})?$")
