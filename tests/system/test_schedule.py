import os
import shutil

import httpx
import numpy as np
import pytest
from ground import marked, unrun

from support import runs, save, started, until


@pytest.fixture
def busi(real_data, tmp_path):
    """Every second lesion image of BUSI, and a function that adds a fifth more."""
    source, home = real_data / "busi/Dataset_BUSI_with_GT", tmp_path / "home"

    def add(numbers):
        for kind in ("benign", "malignant"):
            (home / kind).mkdir(parents=True, exist_ok=True)
            for file in (own for n in numbers for own in (source / kind).glob(f"* ({n})*")):
                shutil.copyfile(file, home / kind / file.name)

    add(range(0, 440, 2))
    return home, lambda: add(range(1, 440, 10))


def test_ticks_fire_promote_do_nothing_and_reject(busi, tmp_path):
    home, add_patients = busi
    study = unrun(tmp_path / "study", home, sets=[])
    assert study.retrain()[0]["outcome"] == "promoted"
    add_patients()
    env = os.environ | {"SCHEDULED": "1"}
    with started("-C", study.layout.root, "schedule", "--cron", "* * * * *", env=env) as schedule:
        _, address, _, password = schedule.stdout.readline().split()

        def said():
            return next(line for line in schedule.stdout if "shape-linear" in line)

        assert said().startswith("Version 2 of shape-linear is the champion")
        assert "no new model" in said()
        dev = study.cohort().query("split == 'dev' and label != 'normal'")
        shuffled = np.random.default_rng(0).permutation(dev.drop_duplicates("group")["label"])
        labels = dev["group"].map(dict(zip(dev["group"].unique(), shuffled, strict=True)))
        save(
            study.layout.overrides,
            dev[["file"]].assign(action="relabel", label=labels).to_csv(index=False),
        )
        while "no new model" in (line := said()):
            pass
        assert "Version 3 of shape-linear is not promoted" in line
        assert "Version 2 stays" in line

        assert httpx.post(f"{address}/api/deployments/filter").status_code == 401
        secret = tuple(password.split(":"))
        (deployment,) = httpx.post(f"{address}/api/deployments/filter", auth=secret).json()
        assert deployment["schedules"][0]["schedule"]["cron"] == "* * * * *"
        ticks = httpx.post(
            f"{address}/api/flow_runs/filter", auth=secret, json={"sort": "START_TIME_ASC"}
        ).json()
        spans = [
            (t["start_time"], t["end_time"]) for t in ticks if t["deployment_id"] and t["end_time"]
        ]
        assert len(spans) >= 2
        assert [when for span in spans for when in span] == sorted(
            when for span in spans for when in span
        )
    until(lambda: not marked("SCHEDULED"), 10)
    logged = [own.data.metrics for own in runs(study)]
    assert len(logged) == 3
    assert logged[-1]["new_patients.images"] > 40
    assert logged[0]["promotion.evidence.difference.high"] < 0
    assert study.rollback() == 1
