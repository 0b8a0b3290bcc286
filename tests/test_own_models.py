"""The user's own torch modules and estimators."""

import re
import shutil
import sys
from pathlib import Path

import mlflow
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from lesionflow import UserError, load_model
from lesionflow.evaluation.summary import Summary
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.steps import Model
from lesionflow.reporting.mlflow_record import log_result
from lesionflow.reporting.mlflow_store import tracking_uri
from lesionflow.study.params_file import load_params
from lesionflow.study.stamps import stamp_of
from lesionflow.study.storage import read_document
from support import new_study, run_stages, save, write_cases

MODELS = """
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch import nn

from my_layers import WIDTH

linear = make_pipeline(StandardScaler(), LogisticRegression())


class Net(nn.Module):
    def __init__(self, channels, features, num_classes):
        super().__init__()
        self.convolution = nn.Conv2d(channels, WIDTH, 3)
        self.output = nn.Linear(WIDTH + features, num_classes)

    def forward(self, images, features):
        assert torch.jit.is_tracing() or images.max() <= 1
        return self.output(torch.cat([self.convolution(images).mean((2, 3)), features], 1))


class OneLogit(nn.Linear):
    def __init__(self, features):
        super().__init__(features, 1)

    def forward(self, features):
        return super().forward(features).squeeze()

    def loss(self, logits, labels):
        return nn.functional.binary_cross_entropy_with_logits(logits[:, 0], labels.float())

    def optimiser(self):
        return torch.optim.SGD(self.parameters(), 0.5)


class Branching(OneLogit):
    def forward(self, features):
        values = nn.Linear.forward(self, features)
        return values if self.training else torch.tensor(values.tolist())


class Mine(LogisticRegression):
    pass


class Wide(Net):
    def __init__(self):
        super().__init__(1, 12, 7)


class Asking(Net):
    def forward(self, images, features, age):
        pass


def broken():
    return 1 / 0
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return write_cases(tmp_path_factory.mktemp("home"), range(60))


@pytest.fixture(scope="module")
def study(home, tmp_path_factory):
    study = new_study(tmp_path_factory.mktemp("study"), home=home)
    save(study.layout.root / "code/my_models.py", MODELS)
    save(study.layout.root / "code/my_layers.py", "WIDTH = 4")
    return study


def run(study, name, options="", resample="none"):
    model = f"{{method: 'code/my_models.py:{name}', epochs: 8, learning_rate: 0.05, {options}}}"
    sets = [f"train.model={model}", f"train.resample={resample}", "augment=[]"]
    return run_stages(study, "tiny-net", sets)


def auc(rows):
    return roc_auc_score(rows["label"] == "malignant", rows["p_malignant"])


@pytest.mark.parametrize(
    ("name", "options", "resample"),
    [
        ("Net", "", "class-weights"),
        ("OneLogit", "", "smote"),
        ("linear", "", "class-weights"),
        ("SVC", "options: {kernel: linear}", "none"),
    ],
)
def test_it_learns_and_its_bundle_needs_no_code(study, home, name, options, resample, tmp_path):
    predictions = run(study, name, options, resample)
    assert len(predictions) == 60 and auc(predictions) > 0.8
    model = load_model(shutil.copytree(study.layout.recipe("tiny-net").bundle, tmp_path / "b"))
    for row in predictions.query("split == 'test'").itertuples():
        image = home / row.file
        answer = model.predict(image, image.with_stem(f"{image.stem}_mask"))
        assert answer.probabilities["malignant"] == pytest.approx(row.p_malignant, abs=1e-5)


@pytest.mark.parametrize("name", ["Mine", "Branching"])
def test_one_that_needs_its_code_is_benchmarked_but_does_not_predict(study, name):
    assert auc(run(study, name)) > 0.8
    with pytest.raises(UserError, match=r"was benchmarked, but cannot predict: .* its code"):
        study.model("tiny-net")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Nett", "defines no 'Nett'. Did you mean 'Net'"),
        ("broken", r"my_models.py:broken, line \d+: ZeroDivisionError"),
        ("Wide", "gives 7 values an image, but the task has 2 classes"),
        ("Asking", "forward asks for 'age', but the recipe offers: lesion, features"),
    ],
)
def test_a_mistake_in_it_gets_a_message(study, name, message, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
    batch = Batch({"shape": np.ones((8, 12))}, {"lesion": np.ones((8, 1, 8, 8), np.uint8)})
    step = Model.named(f"{study.layout.root}/code/my_models.py:{name}")
    with pytest.raises(UserError, match=message):
        step.fit(Training(batch, np.arange(8) % 2, ("a", "b")), 0)


def test_predict_passes_over_one_that_needs_its_code(study):
    run(study, "Mine")
    run_stages(study, "shape-linear")
    assert study.model(outlined=True).name == "shape-linear"


def test_editing_it_or_what_it_imports_makes_only_its_training_stale(study):
    run_stages(study, "shape-linear")
    run_stages(study, "tiny-net", ["train.model=code/my_models.py:linear", "train.resample=none"])
    stages = [f"{k}@{r}" for k in ("extract", "train") for r in ("tiny-net", "shape-linear")]

    def stamps():
        return {
            own: stamp_of(own, study.layout, load_params(study.layout.params)) for own in stages
        }

    for file in ("my_models.py", "my_layers.py"):
        before = stamps()
        with (study.layout.root / "code" / file).open("a") as stream:
            stream.write("\n# edited\n")
        assert [own for own, stamp in stamps().items() if stamp != before[own]] == [
            "train@tiny-net"
        ]


def test_the_manuals_example_is_tracked_with_its_curves(home, tmp_path):
    manual = (Path(__file__).parents[1] / "docs/own-model.md").read_text("utf-8")
    code, recipes = re.findall(r"```(?:python|yaml)\n(.*?)```", manual, re.DOTALL)
    study = new_study(tmp_path, home=home)
    save(study.layout.params, study.layout.params.read_text().replace("recipes: {}\n", recipes))
    for key, own in enumerate([code, code.replace(".mean((2, 3))", ".nanmedian(2)[0].mean(2)")]):
        save(tmp_path / "my_models.py", own)
        run_stages(study, "mine", ["train.model.epochs=3"])
        summary = read_document(study.layout.recipe("mine").summary, Summary)
        log_result(study.layout, summary, str(key), {"code": "0", "merge": "0"})
    client = mlflow.MlflowClient(tracking_uri(study.layout))
    runs = client.search_runs([client.get_experiment_by_name("lesionflow").experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * 2
    curve = client.get_metric_history(runs[0].info.run_id, "epoch.network.validation_loss.fold0")
    assert [point.step for point in curve] == [1, 2, 3]
    # ONNX has no median, so only the first is a model in the registry.
    assert [own.run_id for own in client.search_model_versions()] == [runs[1].info.run_id]
