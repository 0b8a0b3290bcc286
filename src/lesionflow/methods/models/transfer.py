"""Transfer learning from a pretrained network."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from lesionflow.arrays import State, Tensor
from lesionflow.errors import UserError
from lesionflow.methods.data import Batch
from lesionflow.methods.models import _network as shared

if TYPE_CHECKING:
    from lesionflow.methods.networks.training import Plan


class Transfer(shared.ImageNetwork):
    """A timm network on one view of any number of channels, under a new linear classifier.

    The classifier is trained first, with the network frozen, and then with its upper blocks.
    """

    name: str = Field(description="Any timm model name")
    weights: str | None = Field(None, description="A local weights file, instead of the download")
    standardise: bool = Field(
        False, description="Z-score channels on the training rows, not as the network's own were"
    )
    blocks: int | None = Field(None, ge=0, description="Upper blocks to unfreeze; by default all")
    dropout: float = Field(0.2, ge=0, lt=1, description="Before the classifier")
    frozen_epochs: int = Field(20, ge=0, description="Passes with the network frozen, at most")
    frozen_learning_rate: float = Field(1e-3, gt=0, description="Adam's step size while it is")
    epochs: shared.Epochs = 10
    batch_size: shared.BatchSize = 16
    learning_rate: shared.LearningRate = 1e-4
    weight_decay: shared.WeightDecay = 0.01
    patience: shared.Patience = 5
    plateau: shared.Plateau = None

    def files(self) -> list[str]:
        return [self.weights] if self.weights else []

    def _scaling(self, batch: Batch) -> State:
        if not self.standardise:
            return {}
        # Row by row, since the views in double precision could fill the memory.
        rows = (row.astype(float) for row in batch.views[self.view])
        mean, square = np.mean([[own.mean((1, 2)), (own**2).mean((1, 2))] for own in rows], axis=0)
        deviation = np.sqrt((square - mean**2).clip(0))
        return {"mean": mean, "deviation": np.where(deviation > 1e-2, deviation, 1)}

    def _inputs(self, scaling: State, batch: Batch) -> Sequence[Tensor]:
        views = batch.views[self.view]
        if not self.standardise:
            return [views]
        standard = np.empty(views.shape, np.float16)
        for row, view in enumerate(views):
            standard[row] = ((view.T - scaling["mean"]) / scaling["deviation"]).T
        return [standard]

    def _build(self, inputs: Sequence[Tensor], classes: int, *, to_train: bool) -> Any:
        from lesionflow.methods.networks import pretrained, transfer

        shape = inputs[0].shape[1:]
        if to_train:
            backbone = pretrained.pretrained(self.name, self.weights, shape[0], shape[-1])
        else:
            backbone = pretrained.untrained(self.name, shape[0], shape[-1])
        try:
            return transfer.Transfer(backbone, shape, classes, self.dropout, not self.standardise)
        except (RuntimeError, AssertionError) as error:
            raise UserError(
                f"'{self.name}' does not run on views of {shape[-1]} pixels ({error!s:.200})."
            ) from error

    def _plan(self, network: Any) -> "Plan":
        from torch.optim import AdamW

        from lesionflow.methods.networks.training import Phase, Plan

        adam = partial(AdamW, weight_decay=self.weight_decay, fused=True)
        first, second = (
            partial(adam, lr=r) for r in (self.frozen_learning_rate, self.learning_rate)
        )
        phases = [
            Phase("frozen", self.frozen_epochs, first, network.top(0), cost=0.01),
            Phase("unfrozen", self.epochs, second, network.top(self.blocks)),
        ]
        return Plan(phases, self.batch_size, self.patience, self.plateau)


STEP = Transfer
