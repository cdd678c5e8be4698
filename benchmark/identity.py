"""The key of a run: a digest of everything that its numbers depend on."""

from dataclasses import asdict, dataclass
from typing import Any

import torch

from benchmark.code_fingerprint import code_fingerprint, digest
from benchmark.datasets.dataset import Dataset
from benchmark.efficiency import hardware
from benchmark.models.neural import NeuralModel
from benchmark.plugins import MODELS
from benchmark.specs import RunSpec
from benchmark.transfer import MASKS


@dataclass(frozen=True)
class Identity:
    conditions: str
    """Shared by runs on the same samples with the same knowledge, whatever the model."""
    group: str
    """Shared by runs that differ only in their seed."""
    key: str
    parameters: dict[str, Any]
    """What the key stands for, as logged."""


def identify(
    spec: RunSpec, dataset: Dataset, source: Dataset | None = None, device: torch.device | None = None
) -> Identity:
    """`source` is the data set of `spec.trained_on`. The device counts only where its speed is measured."""
    conditions = {
        "dataset": dataset.name,
        "protocol": dataset.rules.protocol,
        "data_fingerprint": dataset.fingerprint,
        "origin": dataset.origin,
        "label_delay": spec.label_delay if dataset.rules.label_features else "never",
        "protocol_fingerprint": digest([_rules(dataset), protocol_code(spec)]),
    }
    if spec.hidden_mask is not None:
        conditions["transfer"] = f"hosts hidden by mask {spec.hidden_mask} of {MASKS}"
    if source:
        conditions["transfer"] = f"trained on {source.name} ({digest([source.fingerprint, _rules(source)])})"
    if spec.efficiency:
        conditions["hardware"] = hardware(device or torch.device("cpu"))
    group = {
        **conditions,
        "model": spec.model,
        **{f"model.{name}": value for name, value in spec.parsed_settings().model_dump(mode="json").items()},
        **({"epochs": spec.epochs, "patience": spec.patience} if is_neural(spec.model) else {}),
        **({"pruning": digest(spec.prune_below)} if spec.prune_below else {}),
        "test": spec.test,
        "code_fingerprint": model_code(spec.model),
    }
    run = {**group, "seed": spec.seed}
    return Identity(digest(conditions), digest(group), digest(run), run)


def is_neural(model: str) -> bool:
    return issubclass(MODELS.load(model), NeuralModel)


def model_code(model: str) -> str:
    return code_fingerprint(MODELS.load(model).__module__, *(["benchmark.training"] if is_neural(model) else []))


def protocol_code(spec: RunSpec) -> str:
    modules = ["benchmark.evaluation", "benchmark.models.candidate_leak"]
    modules += ["benchmark.transfer"] if spec.purpose in ("cross-host", "cross-scenario") else []
    modules += ["benchmark.efficiency"] if spec.efficiency else []
    return code_fingerprint(*modules)


def _rules(dataset: Dataset) -> dict[str, Any]:
    return {name: value for name, value in asdict(dataset.rules).items() if name != "notes"}
