"""CPU time per lesion of the handcrafted pool, beside MIRP and PyRadiomics, on one thread.

    python benchmarks/handcrafted.py BUSI_FOLDER [--every 8]

The peers need an environment of their own, which `make benchmark` makes in .venv/peers.

lesionflow's times start from the whole image, and include cropping and resizing. The peers are
handed the resized lesion, already cropped, so all three measure the same pixels.
"""

import argparse
import logging
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from lesionflow.arrays import Floats, Tensor
from lesionflow.methods.features._cooccurrence import LEVELS, NAMES
from lesionflow.methods.features._lesion import Lesion
from lesionflow.methods.features.handcrafted import handcrafted

Pair = tuple[Tensor, Tensor]
Row = dict[str, float]

# PyRadiomics has no sum variance or dissimilarity: they equal two features that it does have.
SHARED = {
    "joint_max": "MaximumProbability",
    "joint_avg": "JointAverage",
    "joint_var": "SumSquares",
    "joint_entr": "JointEntropy",
    "diff_avg": "DifferenceAverage",
    "diff_var": "DifferenceVariance",
    "diff_entr": "DifferenceEntropy",
    "sum_avg": "SumAverage",
    "sum_entr": "SumEntropy",
    "energy": "JointEnergy",
    "contrast": "Contrast",
    "inv_diff": "Id",
    "inv_diff_norm": "Idn",
    "inv_diff_mom": "Idm",
    "inv_diff_mom_norm": "Idmn",
    "inv_var": "InverseVariance",
    "corr": "Correlation",
    "auto_corr": "Autocorrelation",
    "clust_tend": "ClusterTendency",
    "clust_shade": "ClusterShade",
    "clust_prom": "ClusterProminence",
    "info_corr1": "Imc1",
    "info_corr2": "Imc2",
}


def read_busi(folder: Path, every: int) -> list[Pair]:
    pairs = []
    for path in sorted(folder.rglob("*_mask.png"))[::every]:
        names = str(path).removesuffix("_mask.png") + ".png", str(path)
        image, mask = (np.asarray(cv2.imread(name, cv2.IMREAD_GRAYSCALE)) for name in names)
        if mask.any():
            pairs.append((image, mask > 0))
    return pairs


def resized(image: Tensor, mask: Tensor) -> Pair:
    lesion = Lesion(image, mask)
    box = lesion.box(1)
    return lesion.grey[box].astype(float), lesion.filled[box].copy()


def with_mirp(image: Tensor, mask: Tensor) -> Row:
    from mirp import extract_features

    (table,) = extract_features(
        image=image[None],
        mask=mask[None],
        by_slice=True,
        base_feature_families="glcm",
        glcm_spatial_method="2d_average",
        base_discretisation_method="fixed_bin_number",
        base_discretisation_n_bins=LEVELS,
    )
    return {name: table.filter(regex=f"^cm_{name}_d1").iloc[0, 0] for name in NAMES}


def with_pyradiomics(image: Tensor, mask: Tensor) -> Row:
    """Through the feature class, which skips the extractor's checks and diagnostics."""
    from radiomics.glcm import RadiomicsGLCM
    from SimpleITK import GetImageFromArray

    texture = RadiomicsGLCM(GetImageFromArray(image), GetImageFromArray(mask), binCount=LEVELS)
    for name in SHARED.values():
        texture.enableFeatureByName(name)
    found = texture.execute()
    return {ours: float(found[theirs]) for ours, theirs in SHARED.items()}


def sgld(image: Tensor, mask: Tensor) -> Floats:
    return handcrafted(image, mask, families=["sgld"])


def timed(work: Callable[[Tensor, Tensor], Any], pairs: Sequence[Pair]) -> tuple[float, list[Any]]:
    """Milliseconds per lesion in the best of three passes, and the results."""
    passes = []
    for _ in range(3):
        start = time.process_time()
        results = [work(*pair) for pair in pairs]
        passes.append(time.process_time() - start)
    return 1000 * min(passes) / len(pairs), results


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the handcrafted features beside peers.")
    parser.add_argument("busi", type=Path)
    parser.add_argument("--every", type=int, default=8, help="take every n-th image")
    arguments = parser.parse_args()
    pairs = read_busi(arguments.busi, arguments.every)
    if not pairs:
        parser.error(f"found no BUSI masks under {arguments.busi}")
    logging.disable(logging.WARNING)
    cv2.setNumThreads(1)
    threadpool_limits(1)

    pool_ms, _ = timed(handcrafted, pairs)
    sgld_ms, textures = timed(sgld, pairs)
    print(f"{len(pairs)} lesions, ms each\nlesionflow: pool {pool_ms:.2f}, SGLD {sgld_ms:.2f}")
    crops = [resized(*pair) for pair in pairs]
    peers = ("mirp", "mirp", with_mirp), ("pyradiomics", "radiomics", with_pyradiomics)
    for name, module, work in peers:
        if not find_spec(module):
            print(f"{name}: not installed")
            continue
        ms, rows = timed(work, crops)
        theirs = np.array([list(row.values()) for row in rows])
        ours = np.array(textures)[:, [NAMES.index(feature) for feature in rows[0]]]
        print(
            f"{name} {version(name)}, {len(rows[0])} SGLD features: {ms:.2f}, which is "
            f"{ms / pool_ms:.1f} times the pool and {ms / sgld_ms:.1f} times SGLD. "
            f"Largest relative difference {np.max(np.abs(ours / theirs - 1)):.1e}"
        )


if __name__ == "__main__":
    main()
