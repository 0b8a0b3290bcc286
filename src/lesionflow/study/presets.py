"""Presets, which are built-in recipes with some keys set, and how a recipe is reduced."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Preset(NamedTuple):
    description: str
    recipe: str
    changes: tuple[str, ...] = ()
    """As for `run --set`."""
    paper: bool = False
    """Whether to set the sizes in the recipe's `validate.paper` first."""


_FULL = "The recipe at its paper's sizes, for a GPU."


def presets() -> dict[str, Preset]:
    return {
        "wavelet-cnn-paper": Preset(_FULL, "wavelet-cnn", paper=True),
        "bandelet-vgg-paper": Preset(_FULL, "bandelet-vgg", ("train.model.epochs=30",), paper=True),
        "fuzzy-rsnet-paper": Preset(
            _FULL, "fuzzy-rsnet", ("transform.image.then.1.size=224",), paper=True
        ),
        "wavelet-cnn-compact": Preset(
            "wavelet-cnn's baseline: a compact max-pool network, without denoising.",
            "wavelet-cnn",
            ("transform.image.then=[]", "train.model.pooling=max", "train.model.width=39"),
        ),
        "wavelet-cnn-vgg16": Preset(
            "wavelet-cnn's baseline: transfer from VGG16, without denoising.",
            "wavelet-cnn",
            (
                "transform.image.then=[]",
                "augment.0.copies=1",
                "train.model={method: transfer, name: vgg16.tv_in1k, view: image, blocks: 3}",
                "train.model.epochs=4",
            ),
        ),
        "wavelet-vgg": Preset(
            "bandelet-vgg's baseline: plain wavelet bands.",
            "bandelet-vgg",
            ("transform.bands.then=[{method: wavelet-bands, size: 128}]",),
        ),
    }


def shortfalls(params: dict[str, Any], paper: Sequence[str]) -> list[str]:
    """Each of the paper's sizes that a recipe's params fall below. Removed keys do not count."""
    found = []
    for key, _, wanted in (assignment.partition("=") for assignment in paper):
        node: Any = params
        for name in key.split("."):
            named = {str(n): own for n, own in enumerate(node)} if isinstance(node, list) else node
            node = named.get(name) if isinstance(named, dict) else None
        if isinstance(node, int) and node < int(wanted):
            found.append(f"{key} is {node:,}, not {int(wanted):,}")
    return found
