"""What `explain` finds: what the terminal, the report and MLflow all show."""

from pydantic import BaseModel

from lesionflow.evaluation.intervals import Estimate

MAPS = {
    "grad-cam": "Grad-CAM of the network's last convolutional maps",
    "patches": "the model's own patch scores, as `predict` draws them",
    "occlusion": "the fall in the score when each cell of a grid is hidden",
}


class Noisy(BaseModel, frozen=True):
    """Test or an external source under one kind of speckle."""

    title: str
    n: int
    noise: str
    sigma: float
    metrics: dict[str, Estimate]
    """`auc`, its `change` from the clean images, `sensitivity` and `specificity`."""


class Pointing(BaseModel, frozen=True):
    """How often a map's peak lies in the outline, among images of the class to detect."""

    title: str
    n: int
    hits: Estimate
    chance: Estimate
    """The outline's share of what the model looks at."""
    gain: Estimate


class Explanation(BaseModel, frozen=True):
    recipe: str
    track: str
    summary: str
    """The hash of the summary of the model that it explains."""
    robustness: list[Noisy]
    map: str | None
    """A key of `MAPS`. None if the recipe has no view of the pixels."""
    pointing: list[Pointing]
    blocks: dict[str, float]
    """How far the probability moves, on average, when the block or view is another image's."""
    features: dict[str, float]
    """The same for single features, where a block has a few named ones."""


class Cost(BaseModel, frozen=True):
    fitted_parameters: int
    frozen_parameters: int
    latency_ms: float
    cores: int
