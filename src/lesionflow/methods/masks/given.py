"""The expert's outline."""

from lesionflow.methods.steps import MaskMethod


class Given(MaskMethod):
    """Use the outline that comes with the image. Images without one are ineligible."""

    outlined = True


STEP = Given
