"""The one training loop of every neural model."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmark.checkpoint import Epoch, TrainingState, load_checkpoint, save_checkpoint
from benchmark.datasets.rules import Task
from benchmark.evaluation import Diverged, validation_metrics
from benchmark.models.neural import NeuralModel
from benchmark.optimizer import AdamW
from benchmark.problem import Problem


@dataclass(frozen=True)
class Schedule:
    seed: int = 0
    epochs: int = 100
    patience: int | None = None

    def is_over(self, state: TrainingState) -> bool:
        done = len(state.epochs)
        return done >= self.epochs or bool(done and self.patience and done - state.best_epoch >= self.patience)


def train(
    model: NeuralModel,
    problem: Problem,
    tasks: Sequence[Task],
    schedule: Schedule,
    checkpoint: Path | None = None,
    on_step: Callable[[float], None] = lambda epochs_done: None,
    on_epoch: Callable[[TrainingState], None] = lambda state: None,
) -> TrainingState:
    """Train, or go on from the checkpoint, and leave the model with the weights of its best validation epoch."""
    optimizer = make_optimizer(model)
    state = load_checkpoint(checkpoint, model, optimizer) if checkpoint and checkpoint.exists() else TrainingState()
    while not schedule.is_over(state):
        started, epoch = time.perf_counter(), len(state.epochs)
        loss = train_epoch(model, optimizer, problem, tasks, schedule.seed, epoch, on_step)
        trained = time.perf_counter()
        metrics = {"train_loss": loss, **validation_metrics(model, problem, tasks)}
        metrics |= {"train_seconds": trained - started, "val_seconds": time.perf_counter() - trained}
        state.epochs.append(Epoch(metrics, time.time()))
        if state.best_epoch == len(state.epochs):
            state.best_weights = model.weights()
        if checkpoint:
            save_checkpoint(checkpoint, state, model, optimizer)
        on_epoch(state)
    model.load_weights(state.best_weights)
    return state


def make_optimizer(model: NeuralModel) -> AdamW:
    settings = model.settings
    return AdamW(model.parameters(), settings.learning_rate, settings.weight_decay)


def train_epoch(
    model: NeuralModel,
    optimizer: AdamW,
    problem: Problem,
    tasks: Sequence[Task],
    seed: int,
    epoch: int,
    on_step: Callable[[float], None] = lambda epochs_done: None,
) -> float:
    """One step for each training sample, in random order and with new negatives. Returns the mean loss."""
    # Seeding each epoch afresh means that a checkpoint needs no generator's state.
    rng = np.random.default_rng([seed, epoch])
    torch.manual_seed(int(rng.integers(1 << 62)))
    targets = rng.permutation(problem.targets["train"]).tolist()
    total = torch.zeros((), device=problem.device)
    model.train()
    for step, target in enumerate(targets, 1):
        past, candidates, labels = problem.training_example(target, model.settings.history, rng)
        loss = model.loss(model(past, candidates), labels, tasks)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.detach()
        on_step(epoch + step / len(targets))
    model.eval()
    mean = float(total) / len(targets)
    if not math.isfinite(mean):
        raise Diverged(f"The loss is {mean} in epoch {epoch + 1}. Try a lower learning_rate.")
    return mean
