"""Every built-in recipe with all its steps, but at a size that trains in seconds."""

import safetensors.torch
import timm
import torch

TINY = "test_resnet.r160_in1k"


def random_weights(name, path):
    torch.manual_seed(0)
    safetensors.torch.save_file(timm.create_model(name).state_dict(), path)
    return path


def small(recipe, weights):
    """`--set` assignments. `weights` is a file for the network `TINY`."""
    transfer = [f"train.model.name={TINY}", f"train.model.weights={weights}"]
    transfer += ["train.model.epochs=2", "train.model.frozen_epochs=2"]
    backbone = (
        f"{{method: backbone, name: {TINY}, views: [masked], flatten: true, weights: {weights}}}"
    )
    tiny = {"name": TINY, "weights": weights, "layers": [1, 2]}
    patches = [f"extract.{block}.{k}={v}" for block in ("close", "whole") for k, v in tiny.items()]
    patches += ["transform.close.size=32", "transform.whole.size=48"]
    return {
        "fusion": patches,
        "fusion-auto": [
            *patches,
            *(f"mask.{key}={value}" for key, value in tiny.items()),
            *("mask.size=48", "mask.width=16", "mask.epochs=2", "mask.learning_rate=0.02"),
        ],
        "deep-stack": [
            "transform.masked.size=64",
            f"extract={{first: {backbone}, second: shape-contrast}}",
            "select.1.keep=12",
            "train.model.trees=5",
            "train.model.folds=3",
            "train.resample.neighbours=3",
        ],
        "wavelet-cnn": [
            "augment.0.copies=1",
            "transform.image.size=32",
            "train.model.width=8",
            "train.model.epochs=2",
        ],
        "bandelet-vgg": [
            *transfer,
            "augment.1.total=64",
            "transform.bands.size=64",
            "transform.bands.then.0.size=32",
            "train.model.blocks=1",
        ],
        "fuzzy-rsnet": [
            "mask={method: o-segnet, size: 32, then: [denoise], width: 4, epochs: 2}",
            "augment.0.copies=1",
            "transform.image.size=32",
            "transform.image.then.1.size=16",
            "transform.segment.size=32",
            "extract.texture.levels=1",
            "train.model.depth=4",
            "train.model.epochs=1",
            "train.model.batch_size=32",
        ],
        "finetune": [*transfer, "transform.image.size=32"],
    }.get(recipe, [])
