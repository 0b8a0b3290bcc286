"""timm networks without their classifier."""

import contextlib
import inspect
from typing import Any

import timm
import torch
from huggingface_hub import try_to_load_from_cache

from lesionflow.errors import UserError


def _options(name: str, channels: int, size: int) -> dict[str, Any]:
    if ":" in name or not timm.is_model(name):  # timm would fetch hf-hub:NAME
        similar = timm.list_models(f"{name[:6]}*", pretrained=True)[:5]
        hint = f" Names that start alike: {', '.join(similar)}." if similar else ""
        raise UserError(f"timm has no model '{name}'.{hint}")
    with torch.device("meta"):
        family = type(timm.create_model(name.partition(".")[0]))
    sized = any("img_size" in inspect.signature(own).parameters for own in family.__mro__[:-1])
    return {"num_classes": 0, "in_chans": channels} | ({"img_size": size} if sized else {})


def untrained(name: str, channels: int, size: int) -> Any:
    return timm.create_model(name, **_options(name, channels, size))


def _downloaded(name: str) -> str | None:
    """timm would ask the hub whether its cached copy is the latest."""
    with contextlib.suppress(RuntimeError):  # an unknown tag, which loading will report
        if (about := timm.get_pretrained_cfg(name)) and about.hf_hub_id:
            found = try_to_load_from_cache(about.hf_hub_id, "model.safetensors")
            return found if isinstance(found, str) else None
    return None


def pretrained(name: str, weights: str | None, channels: int, size: int) -> Any:
    """With other than three channels, timm repeats or sums the first layer's filters."""
    options = _options(name, channels, size)
    if file := weights or _downloaded(name):
        options["pretrained_cfg_overlay"] = {"file": file, "custom_load": False}
    try:
        return timm.create_model(name, pretrained=True, **options)
    except Exception as error:  # the hub, torch and safetensors each raise their own types
        cause = " ".join(str(error).split())[:300]
        remedy = (
            f"Check that {weights} holds this network's state dict."
            if weights
            else "Connect to huggingface.co once, or set `weights` to a local file of them."
        )
        raise UserError(f"Could not load the weights of '{name}' ({cause}). {remedy}") from error


def input_statistics(network: Any, channels: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean and deviation of the images that it was trained on, on a scale of 0 to 255."""
    both = 255 * torch.tensor([network.pretrained_cfg[key] for key in ("mean", "std")])
    if channels != both.shape[1]:
        both = both.mean(1, keepdim=True).repeat(1, channels)
    mean, deviation = (own.view(1, -1, 1, 1).clone() for own in both)
    return mean, deviation
