"""The `promotion` section of params.yaml."""

from pydantic import Field

from lesionflow.schema import Section


class Gate(Section):
    margin: float = Field(
        -0.02, ge=-1, le=1, description="The lower bound of the gain in AUC must be above this"
    )
    sensitivity: float = Field(
        0.7, ge=0, le=1, description="The least sensitivity on test, for the class to detect"
    )
    cases: int = Field(10, ge=2, description="The fewest test groups of each class")
