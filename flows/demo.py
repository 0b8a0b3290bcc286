"""A study of two simulated sites."""

from pathlib import Path

from ..datasets.phantoms import SCANNERS, write_site
from ..study.api import Study
from ..study.params_file import ParamsFile, load_params

RECIPES = ["fusion", "tiny-net"]
NOTICE = "The data is simulated: these figures say nothing about real patients."
_PATIENTS = {"site-a": 120, "site-b": 60}


def demo_study(root: Path) -> Study:
    """Make the demo's study, or open it if an earlier demo made it."""
    existing = root / "params.yaml"
    if existing.exists() and set(load_params(existing).sources) == set(SCANNERS):
        return Study(root)
    study = Study.init(root)
    for seed, (name, scanner) in enumerate(SCANNERS.items()):
        write_site(study.layout.data / name, scanner, _PATIENTS[name], seed)
        study.add(study.layout.data / name, external=seed > 0)
    params = ParamsFile(study.layout.params)
    params.set("report.title=Demo on simulated data", [])
    params.save()
    return study
