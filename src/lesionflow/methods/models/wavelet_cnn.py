"""A compact network with wavelet pooling."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field

from lesionflow.arrays import Tensor
from lesionflow.methods.models import _network as shared
from lesionflow.methods.wavelets.denoising import checked_pooling

if TYPE_CHECKING:
    from lesionflow.methods.networks.training import Plan


class WaveletCnn(shared.ImageNetwork):
    """Blocks of convolution, batch norm, ReLU and pooling over one view, trained from scratch."""

    pooling: Annotated[str, AfterValidator(checked_pooling)] = Field(
        "sym2", description="average, max, or the wavelet whose LL band is kept"
    )
    blocks: Literal[3, 4] = Field(3, description="Blocks, each twice as wide as the last")
    width: int = Field(32, ge=1, le=512, description="Channels of the first block")
    epochs: shared.Epochs = 100
    batch_size: shared.BatchSize = 8
    learning_rate: shared.LearningRate = 1e-3
    weight_decay: shared.WeightDecay = 1e-4
    patience: shared.Patience = 10
    plateau: shared.Plateau = 5

    def _build(self, inputs: Sequence[Tensor], classes: int, *, to_train: bool) -> Any:
        from lesionflow.methods.networks.wavelet_cnn import WaveletCnn

        options = self.model_dump(include={"blocks", "pooling", "width"})
        return WaveletCnn(inputs[0].shape[1], classes, **options)

    def _plan(self, network: Any) -> "Plan":
        from torch.optim import Adam

        from lesionflow.methods.networks.training import Phase, Plan

        adam = partial(Adam, lr=self.learning_rate, weight_decay=self.weight_decay, fused=True)
        phase = Phase("network", self.epochs, adam)
        return Plan([phase], self.batch_size, self.patience, self.plateau)


STEP = WaveletCnn
