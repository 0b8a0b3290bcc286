"""Train lesion classifiers, and measure how they do at another hospital."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# Every one of these libraries reports usage unless told otherwise before it is imported.
# Child processes inherit the settings.
os.environ.update(
    DO_NOT_TRACK="1",
    DVC_NO_ANALYTICS="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    OPENVINO_TELEMETRY_OPTOUT="1",
    ORT_DISABLE_TELEMETRY="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
)
for _variable, _usual in {
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # or a server that is down holds a run for minutes
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}.items():
    os.environ.setdefault(_variable, _usual)

if TYPE_CHECKING:
    from lesionflow.errors import UserError
    from lesionflow.inference.predictor import load_model
    from lesionflow.study.api import Study

__version__ = "0.1.0"
__all__ = ["Study", "UserError", "load_model"]

_HOMES = {"Study": "study.api", "UserError": "errors", "load_model": "inference.predictor"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lesionflow' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lesionflow.{_HOMES[name]}"), name)
