"""Keeping decoded images in the side cache, so that a source with new files decodes only those."""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lesionflow.arrays import State
from lesionflow.datasets.files import Files
from lesionflow.datasets.listing import Entry
from lesionflow.datasets.outlines import MaskFile
from lesionflow.datasets.prepare import Prepared
from lesionflow.datasets.reading import Loaded, load_entries, load_entry
from lesionflow.digests import digest
from lesionflow.errors import UserError
from lesionflow.hardware import in_threads
from lesionflow.study.cache import Cache

_MOST_PIXELS = 2**22  # Larger images would push features, which cost far more, out of the cache.
_FACTS = ("scan_digest", "doppler", "outline_digest", "outline_fault")


def _stored(loaded: Loaded, scan: Prepared) -> State:
    facts = {name: getattr(loaded, name) for name in _FACTS}
    text = json.dumps([facts, loaded.entry.spacing, loaded.file_shape, (scan.top, scan.left)])
    state = {"pixels": scan.pixels, "facts": np.frombuffer(text.encode(), np.uint8)}
    return state if loaded.outline is None else state | {"outline": np.packbits(loaded.outline)}


def _restored(entry: Entry, state: State) -> Loaded:
    facts, spacing, shape, corner = json.loads(state["facts"].tobytes())
    pixels, outline = state["pixels"], state.get("outline")
    if outline is not None:
        outline = np.unpackbits(outline, count=pixels.size).reshape(pixels.shape).view(bool)
    entry = replace(entry, spacing=spacing and tuple(spacing))
    return Loaded(
        entry, Prepared(pixels, *corner), file_shape=tuple(shape), outline=outline, **facts
    )


def remembered_entries(entries: list[Entry], files: Files, cache: Cache | None) -> Iterator[Loaded]:
    if cache is None:
        return load_entries(entries, files)
    store = cache.for_code(__name__)

    def load(entry: Entry) -> Loaded:
        masks = (own.name for own in entry.outlines if isinstance(own, MaskFile))
        try:
            contents = {name: files.read(name) for name in (entry.file, *masks)}
        except UserError:
            return load_entry(entry, files.read)
        read = entry.outlines, entry.spacing, entry.spacing_frame, entry.label == "normal"
        if state := store.get(key := digest(repr(read), *contents.values())):
            return _restored(entry, state)
        loaded = load_entry(entry, contents.__getitem__)
        if loaded.scan and loaded.scan.pixels.size <= _MOST_PIXELS:
            store.put(key, _stored(loaded, loaded.scan))
        return loaded

    return in_threads(load, entries)
