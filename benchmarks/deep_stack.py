"""deep-stack from images to a fitted model, beside the paper's steps written plainly.

    python benchmarks/deep_stack.py STUDY [--seeds 5]

STUDY has been run, with BUSI to train on. Each seed holds out a quarter of its groups. Each side
is timed in a process of its own on the first seed, from reading the files to the fitted stack,
with nothing cached but the downloaded weights. The other seeds reuse that side's features.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

from measuring import machine, python

NETWORKS = "vgg16.tv_in1k", "resnet50.a1_in1k", "efficientnet_b3.ra2_in1k"


class Plain:
    def __init__(self, folder: Path, threads: int) -> None:
        self.folder, self.threads = folder, threads

    def extract(self, pairs, name):
        import timm
        import torch

        masked = (Image.fromarray(pixels * mask).resize((224, 224)) for pixels, mask in pairs)
        images, blocks = torch.tensor(np.stack(list(masked)))[:, None] / 255, []
        for network in (timm.create_model(own, pretrained=True).eval() for own in NETWORKS):
            mean, std = (
                torch.tensor(network.pretrained_cfg[k])[:, None, None] for k in ("mean", "std")
            )
            with torch.inference_mode():
                maps = [network.forward_features((one - mean) / std) for one in images.split(16)]
            blocks.append(torch.cat(maps).flatten(1).numpy())
        return np.hstack(blocks)

    def keep(self, features, name):
        np.save(self.folder / f"{name}.npy", features)

    def rows(self, rows):
        both = [np.load(self.folder / f"{name}.npy", "r") for name in ("first", "rest")]
        return np.vstack(both)[rows]

    def fit(self, features, labels, groups, seed):
        from catboost import CatBoostClassifier
        from imblearn.over_sampling import SMOTE
        from lightgbm import LGBMClassifier
        from sklearn.cross_decomposition import PLSRegression
        from sklearn.decomposition import PCA
        from sklearn.ensemble import RandomForestClassifier, StackingClassifier
        from sklearn.feature_selection import RFE
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from xgboost import XGBClassifier

        light = LGBMClassifier(verbose=-1, n_jobs=self.threads)
        reducing = make_pipeline(StandardScaler(), PCA(0.95), RFE(light, n_features_to_select=50))
        selected = reducing.fit_transform(features, labels)
        pls = PLSRegression(2).fit(selected, np.eye(2)[labels])
        quiet = {"verbose": 0, "allow_writing_files": False}
        learners = [
            ("lightgbm", light),
            ("xgboost", XGBClassifier(n_jobs=self.threads, random_state=seed)),
            ("catboost", CatBoostClassifier(thread_count=self.threads, random_seed=seed, **quiet)),
            ("forest", RandomForestClassifier(random_state=seed)),
        ]
        balanced = SMOTE(random_state=seed).fit_resample(pls.transform(selected), labels)
        stack = StackingClassifier(learners, cv=5).fit(*balanced)
        return lambda rows: stack.decision_function(pls.transform(reducing.transform(rows)))


class Ours:
    """The recipe's steps, run as its stages run them."""

    def __init__(self, folder: Path, threads: int) -> None:
        from lesionflow.study.params_file import built_in_recipe

        self.folder, self.recipe = folder, built_in_recipe("deep-stack")

    def extract(self, pairs, name):
        from lesionflow.methods.data import Scan
        from lesionflow.study.cache import Cache
        from lesionflow.study.extraction import Extraction
        from lesionflow.study.tensors import stored_rows, write_rows

        views = [(self.recipe.transform["masked"].view(Scan(*pair)),) for pair in pairs]
        for block, step in self.recipe.extract.items():
            found = Extraction(step, views[0], Cache(self.folder / "cache"))
            write_rows(self.folder / name, ({block: row} for row in found.rows(views)), len(views))
            del found
        return stored_rows(self.folder / name, np.arange(len(views)))

    def keep(self, features, name):
        pass

    def rows(self, rows):
        from lesionflow.study.tensors import read_tensors

        first, rest = (read_tensors(self.folder / name) for name in ("first", "rest"))
        return {name: np.vstack([first[name], rest[name]])[rows] for name in first}

    def fit(self, features, labels, groups, seed):
        from lesionflow.methods.chain import apply_chain, fit_chain
        from lesionflow.methods.data import Batch, Training
        from lesionflow.methods.steps import rebalancer

        select, train = self.recipe.select, self.recipe.train
        training = Training(Batch(features, {}), labels, ("benign", "malignant"), groups[:, None])
        state = fit_chain(select, training)
        training = training.with_blocks(apply_chain(select, state, features))
        model = train.model.fit_rebalanced(training, rebalancer(train.resample, seed), seed)
        scorer = train.model.scorer(model)
        return lambda rows: scorer(Batch(apply_chain(select, state, rows), {}))[:, 1]


SIDES = {"plain": Plain, "lesionflow": Ours}


def split(cases: pd.DataFrame, seed: int) -> tuple[np.ndarray, np.ndarray]:
    home = cases[cases["split"] != "external"].sort_values("case_id")
    splitter = StratifiedGroupKFold(4, shuffle=True, random_state=seed)
    return tuple(home.index[own] for own in next(splitter.split(home, home["y"], home["group"])))


def write_images(study: Path, folder: Path) -> None:
    """The cropped grey images and their outlines, with the first seed's training rows first."""
    from lesionflow.study.frames import read_frame
    from lesionflow.study.packs import Packs

    cases = read_frame(study / "work/merge/cases.parquet").query("in_task and outline != ''")
    cases = cases.merge(read_frame(study / "work/merge/labels.parquet"), on="case_id")
    cases = cases.assign(
        y=(cases["label"] == "malignant") * 1, group=pd.factorize(cases["group"])[0]
    )
    cases["first"] = cases.index.isin(split(cases, 0)[0])
    cases = cases.sort_values("first", ascending=False, kind="stable")
    cases.to_csv(folder / "cases.csv", index=False)
    packs = Packs(study.glob("work/ingest/*/pixels.npz"))
    for key in {*cases["image"], *cases["outline"]}:
        Image.fromarray(packs[key]).save(folder / f"{key}.png", compress_level=1)


def work(folder: Path, name: str, job: str) -> dict[str, float]:
    from lesionflow.hardware import jobs

    cases = pd.read_csv(folder / "cases.csv")
    (folder / name).mkdir(exist_ok=True)
    side = SIDES[name](folder / name, 1 if job.isdecimal() else jobs())
    if job.isdecimal():
        fitted, held_out = split(cases, int(job))
        own = cases.loc[fitted]
        score = side.fit(side.rows(fitted), own["y"].to_numpy(), own["group"].to_numpy(), int(job))
        scored = {"held out": held_out, "external": cases.index[cases["split"] == "external"]}
        return {
            title: roc_auc_score(cases["y"][rows], score(side.rows(rows)))
            for title, rows in scored.items()
            if len(rows)
        }
    own, start = cases[cases["first"] == (job == "first")], time.perf_counter()
    keys = zip(own["image"], own["outline"], strict=True)
    pairs = ([np.asarray(Image.open(folder / f"{key}.png")) for key in pair] for pair in keys)
    features = side.extract(pairs, job)
    extracted = time.perf_counter()
    if job == "first":
        side.fit(features, own["y"].to_numpy(), own["group"].to_numpy(), 0)
    seconds = {"extracting": extracted - start, "fitting": time.perf_counter() - extracted}
    side.keep(features, job)
    return {"images": len(own), **seconds}


def compare(study: Path, seeds: int) -> None:
    from lesionflow.hardware import jobs

    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        write_images(study, Path(folder))

        def run(name, job, **variables):
            done = python(__file__, folder, "--work", name, job, variables=variables)
            return done, json.loads(done.output.splitlines()[-1])

        timed = {name: run(name, "first") for name in SIDES}
        for name, (done, parts) in timed.items():
            print(f"{name:<11}{done}", {key: round(value) for key, value in parts.items()})
        plain, ours = (done for done, _ in timed.values())
        print(
            f"{plain.seconds / ours.seconds:.2f} times as fast, "
            f"in {ours.gigabytes / plain.gigabytes:.2f} of the memory",
            flush=True,
        )
        for name in SIDES if seeds else ():
            run(name, "rest")
            with ThreadPoolExecutor(jobs()) as pool:
                each = [pool.submit(run, name, seed, OMP_NUM_THREADS="1") for seed in range(seeds)]
            aucs = pd.DataFrame([own.result()[1] for own in each])
            for title, values in aucs.items():
                listed = values.round(3).tolist()
                print(f"{name:<11}AUC {title}: mean {values.mean():.3f} of {listed}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.work:
        print(json.dumps(work(given.study, *given.work)))
    else:
        compare(given.study, given.seeds)
