"""How many images of each folder, and of scikit-image's samples, a bundle would not score."""

import argparse
from pathlib import Path

import skimage

from lesionflow import UserError
from lesionflow.datasets.images import decode_guarded
from lesionflow.datasets.prepare import prepare
from lesionflow.inference.bundle import Bundle
from lesionflow.inference.requests import gather
from lesionflow.methods.familiarity import is_familiar
from lesionflow.methods.states import part

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("folders", type=Path, nargs="*")
    given = parser.parse_args()
    state = part(Bundle.read(given.bundle).state, "familiar")
    for folder in [*given.folders, Path(skimage.data_dir)]:
        familiar = []
        for request in gather([folder], []):
            try:
                scan = prepare(decode_guarded(request.image.read_bytes()))
            except UserError:
                continue
            familiar.append(is_familiar(state, scan.pixels))
        print(f"{folder.name}: refused {familiar.count(False)} of {len(familiar)}")
