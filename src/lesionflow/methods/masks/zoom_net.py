"""The trained segmenter of `fusion-auto`."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, Grey, State
from lesionflow.methods.augment._planning import generator
from lesionflow.methods.data import Scan, Training
from lesionflow.methods.features._frozen import Layers, Tokens, Weights
from lesionflow.methods.masks import _scanners
from lesionflow.methods.models import _network as shared
from lesionflow.methods.states import part
from lesionflow.methods.steps import Encode, Segmenter
from lesionflow.methods.windows import Candidate, Lesson, Window, resized

_MAP = 64  # pixels a side
_ENOUGH_NORMALS = 20


def strongest(logits: Floats) -> Floats:
    """A map that is positive in one part alone, without holes: the one with most evidence.

    A map that is nowhere clearly positive is raised first, so there is always such a part.
    """
    raised = logits + max(0, 2 - logits.max())
    _, parts = cv2.connectedComponents((raised > 0).view(np.uint8))
    best = 1 + np.bincount(parts.ravel(), raised.ravel() ** 2)[1:].argmax()
    edge, _ = cv2.findContours((parts == best).view(np.uint8), cv2.RETR_EXTERNAL, 1)
    filled = cv2.drawContours(np.zeros(parts.shape, np.uint8), edge, -1, 1, cv2.FILLED)
    signed: Floats = np.abs(raised) * np.where(filled, 1, -1).astype(np.float32)
    return signed


class ZoomNet(Segmenter):
    """A small decoder on a frozen network's patch tokens, trained on outlined and normal images.

    It looks at the whole image, and then again at a window around the likeliest lesion. Each dev
    image gets its region from a decoder that did not see its fold, and any other image from
    the mean of all the folds' decoders.
    """

    pools_folds = True
    name: str = Field("vit_small_patch14_dinov2.lvd142m", description="The timm model")
    weights: Weights = None
    layers: Layers = (5, 8, 11)
    size: int = Field(224, ge=32, le=1024, description="Pixels a side that each look is resized to")
    copies: int = Field(1, ge=1, le=20, description="Distant and close-up variants of each image")
    width: int = Field(64, ge=2, le=512, description="Channels of the decoder")
    epochs: shared.Epochs = 4
    learning_rate: shared.LearningRate = 3e-3
    false_outlines: float = Field(
        0.12, ge=0, le=1, description="Share of dev's normal images that may get an outline"
    )
    seed: int = Field(0, ge=0, lt=2**32, description="For the variants, weights and order of rows")

    def files(self) -> list[str]:
        return self.encoder().files()

    def encoder(self) -> Tokens:
        own = self.model_dump(include={"name", "weights", "layers"})
        return Tokens(method="tokens", views=("image",), **own)

    def _view(self, pixels: Grey) -> Grey:
        return resized(pixels, self.size, self.size)

    def lessons(self, scan: Scan) -> list[Lesson]:
        lessons = [Lesson.of(self._view(scan.pixels)[None], scan.region, _MAP)]
        random, clean = generator(self.seed, scan.pixels), _scanners.unmarked(scan)
        for reframe in (_scanners.from_afar, _scanners.close_up) * self.copies:
            variant = reframe(clean, random)
            view = _scanners.retuned(self._view(variant.pixels), random)
            lessons.append(Lesson.of(view[None], variant.region, _MAP))
        return lessons

    def _rate(self, done: float) -> float:
        return self.learning_rate * min(done / 0.15, np.cos(np.pi / 2 * (done - 0.15) / 0.85) ** 2)

    def fit(self, training: Training, outlines: Floats) -> State:
        import torch

        from lesionflow.methods.networks.token_decoder import TokenDecoder, decoder_loss
        from lesionflow.methods.networks.training import Phase, Plan, Rows, train

        tokens = training.batch.views["image"]
        torch.manual_seed(self.seed)
        network = TokenDecoder(tokens.shape[-1], self.width, _MAP)
        some = tokens[np.arange(0, len(tokens), 1 + len(tokens) // 64)]
        network.deviation[:] = torch.from_numpy(some.astype(np.float32).std((0, 1, 2)) + 1e-3)
        adam = partial(torch.optim.AdamW, weight_decay=0.05, fused=True)
        phases = [Phase("segmenter", self.epochs, adam)]
        plan = Plan(phases, batch_size=8, loss=decoder_loss, schedule=self._rate)
        return train(network, Rows([tokens], outlines), None, plan, self.seed, training.journal)

    def search(
        self, state: State, encode: Encode, *, simulate: bool
    ) -> Callable[[Scan], Candidate]:
        from lesionflow.methods.networks.token_decoder import TokenDecoder
        from lesionflow.methods.networks.training import outputs, restored

        folds = sorted({key.partition("/")[0] for key in state if "/" in key})
        networks = [
            restored(TokenDecoder(len(own["deviation"]), self.width, _MAP), own)
            for own in [part(state, fold) for fold in folds] or [state]
        ]

        def look(scan: Scan, window: Window) -> Candidate:
            (tokens,) = encode([(self._view(window.cut(scan.pixels))[None],)])
            (found,) = np.mean([outputs(network, [tokens[None]]) for network in networks], 0)
            return Candidate(strongest(found[1:].reshape(_MAP, _MAP)), window, float(found[0]))

        def find(scan: Scan) -> Candidate:
            first, shape = look(scan, Window.of(scan.pixels)), scan.pixels.shape
            box = np.multiply(Window.around(first.inside > 0), np.repeat(shape, 2) / _MAP)
            margin = max(0.55 * np.sqrt(np.prod(box[1::2] - box[::2])), 0.08 * shape[1], 1)
            second = look(scan, Window(*box).grown(*[margin] * 4).within(shape))
            return second._replace(confidence=first.confidence)

        return find

    def least_confidence(self, normals: Floats) -> float:
        """Too few normal images say little, and then the decoder's own even odds stand."""
        if self.false_outlines == 1:
            return -np.inf
        if len(normals) < _ENOUGH_NORMALS:
            return 0.0
        return float(np.quantile(normals, 1 - self.false_outlines, method="higher"))


STEP = ZoomNet
