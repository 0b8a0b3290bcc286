"""Hash the installed code and the linked data that each stage uses."""

from ..study.stamps import write_stamps
from ._runner import run_stage

if __name__ == "__main__":
    run_stage("stamp", write_stamps)
