"""Agreement of the BI-RADS descriptors with the radiologists of BrEaST.

    python benchmarks/descriptors.py BREAST_FOLDER

The cut-offs were set on odd case numbers, so the even ones are the test.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
from sklearn.metrics import cohen_kappa_score

from lesionflow.datasets.images import decode_guarded
from lesionflow.datasets.prepare import prepare
from lesionflow.methods.data import Scan
from lesionflow.methods.descriptors import describe_lesion

COLUMNS = {
    "shape": "Shape",
    "margin": "Margin",
    "echo_pattern": "Echogenicity",
    "posterior_features": "Posterior_features",
}
WORDING = {"no": "none", "complex cystic/solid": "complex cystic and solid"}


def read_scan(image: Path, mask: Path) -> Scan:
    scan = prepare(decode_guarded(image.read_bytes()))
    return Scan(scan.pixels, scan.cut(decode_guarded(mask.read_bytes()).grey() > 127))


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare BI-RADS descriptors with BrEaST's.")
    parser.add_argument("breast", type=Path, help="holds the images and the workbook")
    folder = parser.parse_args().breast
    workbook = next(folder.rglob("BrEaST*clinical*.xlsx"), None)
    if workbook is None:
        parser.error(f"found no BrEaST workbook under {folder}")
    files = {path.name: path for path in folder.rglob("case*.png")}
    cases = pd.read_excel(workbook, engine="calamine").query("Classification != 'normal'")
    names = zip(cases["Image_filename"], cases["Mask_tumor_filename"], strict=True)
    scans = [read_scan(files[image], files[mask]) for image, mask in names]
    start = time.process_time()
    described = [describe_lesion(scan) for scan in scans]
    print(f"{1000 * (time.process_time() - start) / len(scans):.1f} ms of CPU time a lesion")
    ours = pd.DataFrame(described, index=cases.index)

    rows = []
    for half, parity in (("even (test)", 0), ("odd (tuning)", 1)):
        for descriptor, column in COLUMNS.items():
            stated = cases.loc[cases["CaseID"] % 2 == parity, column]
            # Margins read "not circumscribed - angular&indistinct": the subtypes are dropped.
            truth = stated.str.split(" - ").str[0].replace(WORDING)
            found = ours.loc[truth.index, descriptor]
            majority = truth.value_counts(normalize=True).max()
            figures = (truth == found).mean(), majority, cohen_kappa_score(truth, found)
            rows.append((half, descriptor, len(truth), *figures))
    header = ["cases", "descriptor", "n", "accuracy", "majority", "kappa"]
    print(pd.DataFrame(rows, columns=header).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
