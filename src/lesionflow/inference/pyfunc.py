"""The MLflow model. MLflow stores this file, and runs it when the model is loaded."""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

from lesionflow.errors import UserError
from lesionflow.inference.predictions import Request
from lesionflow.inference.predictor import load_model


class LesionModel(PythonModel):
    """Takes the content of image files, not paths, so that a served model reads no local file."""

    def load_context(self, context: Any) -> None:
        self._predictor = load_model(context.artifacts["bundle"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        masks = model_input.reindex(columns=["mask"])["mask"]
        pairs = zip(model_input["image"], masks, strict=True)
        rows: list[dict[str, object]] = []
        for answer in self._predictor.predict_many(
            Request(bytes(image), [bytes(mask)] if isinstance(mask, bytes | bytearray) else [])
            for image, mask in pairs
        ):
            if isinstance(answer, UserError):
                raise UserError(f"Row {len(rows)}, {answer}")
            shares = {f"p_{name}": share for name, share in answer.probabilities.items()}
            rows.append({"predicted": answer.predicted, **shares})
        return pd.DataFrame(rows, index=model_input.index)


set_model(LesionModel())
