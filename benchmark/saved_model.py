"""A trained model on disk: JSON and safetensors, so that loading never unpickles."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import yaml
from safetensors.torch import load, save

from benchmark.datasets.errors import UserError
from benchmark.datasets.schema import Schema
from benchmark.formats import MODEL_FORMAT, require_readable
from benchmark.models.model import Model
from benchmark.plugins import MODELS
from benchmark.scaler import Scaler
from benchmark.specs import LabelDelay

FOLDER_NAME = "model"


@dataclass(frozen=True, eq=False)
class SavedModel:
    name: str
    model: Model
    scaler: Scaler
    label_delay: LabelDelay
    dataset: str
    dataset_settings: dict[str, Any]
    """Those that differ from the data set's defaults."""
    notes: tuple[str, ...] = ()
    """What a user of its forecasts must be told. They are not stored."""

    def save(self, folder: Path) -> None:
        card = {
            "format": MODEL_FORMAT,
            "model": self.name,
            "settings": self.model.settings.model_dump(mode="json"),
            "schema": asdict(self.model.schema),
            "node_scale": self.scaler.node_scale.tolist(),
            "edge_scale": self.scaler.edge_scale.tolist(),
            "label_delay": self.label_delay,
            "dataset": self.dataset,
            "dataset_settings": self.dataset_settings,
        }
        folder.mkdir(parents=True)
        (folder / "model.json").write_text(json.dumps(card, indent=1))
        (folder / "weights.safetensors").write_bytes(save(self.model.weights()))
        flavors = {"python_function": {"loader_module": "benchmark.pyfunc"}}
        (folder / "MLmodel").write_text(yaml.safe_dump({"flavors": flavors}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        card = json.loads((folder / "model.json").read_text())
        require_readable("weights", card["format"], MODEL_FORMAT)
        if card["model"] not in MODELS.names():
            raise UserError(
                f"The model {card['model']!r} is a plugin that is not loaded. Install its package, or name its file "
                "with --plugin FILE or benchmark.load_plugin(FILE)."
            )
        plugin = MODELS.load(card["model"])
        model = plugin(Schema.from_json(card["schema"]), plugin.Settings.parse(card["settings"]))
        try:
            model.load_weights(load((folder / "weights.safetensors").read_bytes()))
        except (RuntimeError, KeyError) as error:
            raise UserError(
                f"The weights do not fit {card['model']!r}, whose code must have changed: {error}"
            ) from None
        scaler = Scaler(np.array(card["node_scale"], np.float32), np.array(card["edge_scale"], np.float32))
        return cls(card["model"], model, scaler, card["label_delay"], card["dataset"], card["dataset_settings"])
