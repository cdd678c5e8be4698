"""What `mlflow.pyfunc.load_model("runs:/ID/model")` loads."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from benchmark.prediction import predict_with
from benchmark.saved_model import SavedModel


class Forecaster:
    def __init__(self, saved: SavedModel) -> None:
        self.saved = saved

    def predict(self, model_input: pd.DataFrame | str | Path, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Every host and candidate link, ranked, from a log's path or, for the data set `table`, from its rows."""
        data = model_input if isinstance(model_input, pd.DataFrame) else Path(model_input)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as workspace:
            return predict_with(self.saved, data, Path(workspace), top=None).ranking


def _load_pyfunc(path: str) -> Forecaster:
    return Forecaster(SavedModel.load(Path(path)))
