"""Writes the tutorial's simulated scans and spreadsheets into the current folder."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from lesionflow.datasets.phantoms import SCANNERS, phantom


def write_hospital(name: str, scanner: str, patients: range) -> None:
    """Each patient has two scans in `NAME/images`, their outlines, and two rows in `NAME.csv`."""
    rows = []
    for patient in patients:
        random, malignant = np.random.default_rng(patient), patient % 5 < 2
        age = random.integers(30, 85)
        for file in (f"scan{2 * patient + view:04}.png" for view in range(2)):
            arrays = phantom(random, SCANNERS[scanner], malignant=malignant)
            for kind, array in zip(("images", "masks"), arrays, strict=True):
                Path(name, kind).mkdir(parents=True, exist_ok=True)
                Image.fromarray(array).save(Path(name, kind, file))
            rows.append((file, f"P{patient}", int(malignant), age))
    table = pd.DataFrame(rows, columns=["File name", "Patient ID", "Biopsy", "Age"])
    table.to_csv(f"{name}.csv", index=False)


write_hospital("home", "site-a", range(60))
write_hospital("away", "site-b", range(100, 130))
print("Wrote home/, home.csv, away/ and away.csv.")
