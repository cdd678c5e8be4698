"""A very small neural model that counts its training steps, and fails when a test asks it to."""

import json
import os
import signal
import time
from pathlib import Path

import torch
from tiny_helper import squash
from torch import nn

from benchmark.models.model import Between
from benchmark.models.neural import NeuralModel, NeuralSettings
from benchmark.models.snapshot import node_inputs

ABLATIONS = {"no-history": {"history": 1}, "node-only": {"edge_weight": 0}}


class TinySettings(NeuralSettings):
    hidden: int = 4
    history: int = 2
    folder: str = ""
    """Where `steps` counts the steps, and `traps/` holds what to do at which."""


class Tiny(NeuralModel):
    Settings = TinySettings
    search_space = {"learning_rate": Between(1e-5, 1e-1, log=True), "hidden": (4, 8), "history": Between(1, 3)}

    def __init__(self, schema, settings):
        super().__init__(schema, settings)
        self.linear = nn.Linear(len(node_inputs(schema)), settings.hidden)
        self.seed, self.steps = torch.initial_seed(), 0
        print("A model may print.")

    def node_states(self, history, encoded):
        return squash(self.linear(encoded.mean(0)))

    def loss(self, scores, labels, tasks):
        loss = super().loss(scores, labels, tasks)
        self.steps += 1
        with (Path(self.settings.folder) / "steps").open("a") as steps:
            steps.write(".")
        for path in Path(self.settings.folder).glob("traps/*"):
            trap = json.loads(path.read_text() or "null") if path.exists() else None
            here = {"step": self.steps, "seed": self.seed, **self.settings.model_dump()}
            if trap and all(here[name] == value for name, value in trap["when"].items()):
                if trap["once"]:
                    path.write_text("")
                loss = loss * (self._spring(trap["action"]) or 1)
        return loss

    def _spring(self, action):
        folder = Path(self.settings.folder)
        if action == "ctrl-c":
            raise KeyboardInterrupt
        if action == "terminate":
            signal.raise_signal(signal.SIGTERM)
        elif action == "die":
            signal.raise_signal(signal.SIGKILL)
        elif action == "exhaust memory":
            torch.empty(1 << 58)
        elif action == "fill disk":
            for checkpoint in folder.glob("workspace/checkpoints/*/checkpoint.safetensors"):
                checkpoint.with_suffix(".partial").symlink_to("/dev/full")
        elif action == "hang":
            (folder / "pid").write_text(str(os.getpid()))
            time.sleep(300)
        return float("nan") if action == "diverge" else None
