"""The trained segmenter of `fuzzy-rsnet`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, Ints, State, Tensor
from lesionflow.methods.data import Scan, Training
from lesionflow.methods.models import _network as shared
from lesionflow.methods.steps import Encode, Filters, Segmenter, Step
from lesionflow.methods.transforms.whole import Whole
from lesionflow.methods.windows import Candidate, Lesson, Window


def _loss(logits: Any, outlines: Any) -> Any:
    """Cross-entropy, and Dice over the batch, which a normal image alone would leave undefined."""
    from torch.nn.functional import binary_cross_entropy_with_logits

    found = logits.sigmoid()
    dice = (2 * (found * outlines).sum() + 1) / (found.sum() + outlines.sum() + 1)
    return binary_cross_entropy_with_logits(logits, outlines) + 1 - dice


class OSegnet(Segmenter):
    """O-SegNet, trained on the study's outlined and normal images, and on their mirror images.

    Each dev image gets its region from a segmenter that did not see its fold.
    """

    size: int = Field(128, ge=32, le=2048, description="Pixels a side that the image is resized to")
    then: Filters = Field((), description="Filters to apply to it, in order")
    width: int = Field(8, ge=4, le=128, multiple_of=4, description="Channels of the first layer")
    epochs: shared.Epochs = 30
    batch_size: shared.BatchSize = 8
    learning_rate: shared.LearningRate = 3e-3
    patience: shared.Patience = 10
    seed: int = Field(0, ge=0, lt=2**32, description="For the weights and the order of rows")

    def parts(self) -> tuple[Step, ...]:
        return self.then

    def _view(self, scan: Scan, *, simulate: bool) -> Tensor:
        return Whole(method="whole", size=self.size, then=self.then).view(scan, simulate=simulate)

    def lessons(self, scan: Scan) -> list[Lesson]:
        view = self._view(scan, simulate=True)
        return [Lesson.of(view, scan.region, view.shape[-1])]

    def fit(self, training: Training, outlines: Floats) -> State:
        import torch

        from lesionflow.methods.networks.o_segnet import OSegNet
        from lesionflow.methods.networks.training import Phase, Plan, Rows, train

        images = np.asarray(training.batch.views["image"])

        def mirrored(rows: Ints) -> Rows:
            views, drawn = (
                np.vstack([own[rows], own[rows, ..., ::-1]]) for own in (images, outlines)
            )
            return Rows([views], drawn)

        watched = None
        if self.patience:
            fitted, watched = map(mirrored, training.stopping_split(self.seed))
        else:
            fitted = mirrored(np.arange(len(images)))
        adam = partial(torch.optim.AdamW, lr=self.learning_rate, fused=True)
        plan = Plan(
            [Phase("segmenter", self.epochs, adam)], self.batch_size, self.patience, 4, _loss
        )
        torch.manual_seed(self.seed)
        network = OSegNet(images.shape[1], width=self.width)
        return train(network, fitted, watched, plan, self.seed, training.journal)

    def search(
        self, state: State, encode: Encode, *, simulate: bool
    ) -> Callable[[Scan], Candidate]:
        from lesionflow.methods.networks.o_segnet import OSegNet
        from lesionflow.methods.networks.training import outputs, restored

        network = restored(OSegNet(state["stem.0.weight"].shape[1], width=self.width), state)

        def find(scan: Scan) -> Candidate:
            (found,) = outputs(network, [self._view(scan, simulate=simulate)[None]])
            return Candidate(found, Window.of(scan.pixels), float(found.max()))

        return find


STEP = OSegnet
