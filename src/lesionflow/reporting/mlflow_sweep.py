"""A sweep in MLflow: one parent run, and a child for each trial. None has a model."""

from pathlib import Path

import pandas as pd
from mlflow.entities import Param

from lesionflow.evaluation.comparison.ranking import figures_of
from lesionflow.reporting.mlflow_record import as_metrics, connect, flat
from lesionflow.study.layout import Layout
from lesionflow.sweeps.cells import Trial

_SWEEP, _TRIAL, _PARENT = "lesionflow.sweep", "lesionflow.trial", "mlflow.parentRunId"


class SweepRecord:
    """The same sweep, run again or resumed, adds only the children that it lacks."""

    def __init__(self, layout: Layout, name: str, key: str, *, leaky: bool) -> None:
        self._client, self._experiment = client, experiment = connect(layout)
        tags = {_SWEEP: key, "sweep": name, "leaky": "yes" if leaky else "no"}
        found = client.search_runs([experiment], f"tags.`{_SWEEP}` = '{key}'")
        title = f"{'LEAKY ' * leaky}sweep {name}-{key[:6]}"
        parent = found[0] if found else client.create_run(experiment, tags=tags, run_name=title)
        self.run, self._name = str(parent.info.run_id), f"{name}-{key[:6]}"
        self._logged: set[str] = set()
        query = f"tags.`{_PARENT}` = '{self.run}'"
        for child in client.search_runs([experiment], query, max_results=50_000):
            if child.info.status == "FINISHED":
                self._logged.add(child.data.tags.get(_TRIAL, ""))
            else:
                client.delete_run(child.info.run_id)

    def log(self, trial: Trial, predictions: pd.DataFrame) -> None:
        if trial.title in self._logged:
            return
        client, cell = self._client, trial.cell
        tags = {_PARENT: self.run, _TRIAL: trial.title, "recipe": cell.name, "track": cell.kind}
        tags["leaky"] = cell.leak or "no"
        name = f"{self._name} {trial.title}"
        run = client.create_run(self._experiment, tags=tags, run_name=name).info.run_id
        params = trial.recipe.for_prediction().model_dump(mode="json", exclude={"validation"})
        params |= {"merge": cell.merge.shareable(), "cell": trial.number, "repeat": trial.repeat}
        figures = [(f"dev.{key}", value, 0) for key, value in figures_of(predictions).items()]
        client.log_batch(run, as_metrics(figures), [Param(k, str(v)) for k, v in flat(params)])
        if not cell.leak:  # or `compare` could pass them off as sound
            client.log_text(run, predictions.to_csv(index=False), "predictions.csv")
        client.set_terminated(run)

    def finish(self, files: Path | None, status: str) -> None:
        """sweep.json stays behind, since its messages and arguments may name files."""
        for file in (*files.glob("*.csv"), *files.glob("*.svg")) if files else ():
            self._client.log_artifact(self.run, str(file))
        self._client.set_terminated(self.run, status)
