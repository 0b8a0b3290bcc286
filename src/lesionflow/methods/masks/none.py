"""No region."""

from lesionflow.methods.steps import MaskMethod


class WholeImage(MaskMethod):
    """Use the whole image, and ignore any outline."""


STEP = WholeImage
