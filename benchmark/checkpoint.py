"""The state of training after an epoch, from which it goes on to the numbers it would have reached."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from benchmark.formats import CHECKPOINT_FORMAT, require_readable
from benchmark.models.neural import NeuralModel
from benchmark.optimizer import AdamW


class Epoch(NamedTuple):
    metrics: dict[str, float]
    ended: float
    """Unix time."""


@dataclass
class TrainingState:
    epochs: list[Epoch] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best_epoch(self) -> int:
        """Counted from 1. Of equal scores the earliest wins."""
        return 1 + max(range(len(self.epochs)), key=lambda index: self.epochs[index].metrics["val_score"])


def save_checkpoint(path: Path, state: TrainingState, model: NeuralModel, optimizer: AdamW) -> None:
    tensors = {f"best/{name}": value for name, value in state.best_weights.items()}
    tensors |= {f"model/{name}": value for name, value in model.weights().items()}
    tensors |= {
        f"optimizer/{index}": value.to("cpu", copy=True).contiguous() for index, value in enumerate(optimizer.state)
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    # A kill or a full disk leaves the last checkpoint whole.
    partial = path.with_suffix(".partial")
    partial.write_bytes(save(tensors, {"format": str(CHECKPOINT_FORMAT), "epochs": json.dumps(state.epochs)}))
    partial.replace(path)


def load_checkpoint(path: Path, model: NeuralModel, optimizer: AdamW) -> TrainingState:
    sections: dict[str, dict[str, Tensor]] = {}
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
        require_readable("checkpoint data", int(metadata["format"]), CHECKPOINT_FORMAT)
        for key in file.keys():  # noqa: SIM118
            section, _, name = key.partition("/")
            sections.setdefault(section, {})[name] = file.get_tensor(key).clone()
    model.load_weights(sections["model"])
    for index, value in enumerate(optimizer.state):
        value.copy_(sections["optimizer"][str(index)])
    return TrainingState([Epoch(*epoch) for epoch in json.loads(metadata["epochs"])], sections["best"])
