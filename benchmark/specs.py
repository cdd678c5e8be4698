"""What to run: plain values that can travel to another process."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from benchmark.datasets.rules import Protocol
from benchmark.datasets.settings import Settings
from benchmark.plugins import DATASETS, MODELS

if TYPE_CHECKING:
    from benchmark.datasets.dataset import Dataset
    from benchmark.datasets.source import Data
    from benchmark.models.model import ModelSettings

LabelDelay = int | Literal["never"]
Purpose = Literal["benchmark", "tuning", "efficiency", "cross-host", "cross-scenario"]


@dataclass(frozen=True, eq=False)
class DataSpec:
    name: str
    data: "Data | None" = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    protocol: Protocol = "strict"

    def parsed_settings(self) -> Settings:
        return DATASETS.load(self.name).Settings.parse(self.settings, "dataset.")

    def changed_settings(self) -> dict[str, Any]:
        return self.parsed_settings().model_dump(mode="json", exclude_defaults=True)

    def open(self, workspace: Path) -> "Dataset":
        from benchmark.datasets.opening import open_dataset

        source = DATASETS.load(self.name)
        return open_dataset(self.name, source, self.data, self.parsed_settings(), self.protocol, workspace)


@dataclass(frozen=True, eq=False)
class RunSpec:
    data: DataSpec
    model: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The model's settings that were asked for. The rest take their defaults."""
    seed: int = 0
    epochs: int = 100
    patience: int | None = None
    """Stop after this many epochs without a better validation score. None trains all epochs."""
    label_delay: LabelDelay = 0
    test: bool = True
    """False leaves the test split untouched, as tuning must."""
    prune_below: tuple[float, ...] = ()
    """For each epoch, the validation score that the best so far must reach for training to go on."""
    hidden_mask: int | None = None
    """Train without this part of the hosts, and test on them alone."""
    trained_on: DataSpec | None = None
    """Train and validate on this data, and test on all of `data`."""
    efficiency: bool = False
    """Measure time and memory in place of scores."""
    tags: Mapping[str, str] = field(default_factory=dict)
    """For MLflow. They are no part of the run's key, and a reused run gets them too."""

    @property
    def purpose(self) -> Purpose:
        if self.efficiency:
            return "efficiency"
        if self.hidden_mask is not None:
            return "cross-host"
        if self.trained_on:
            return "cross-scenario"
        return "benchmark" if self.test else "tuning"

    def parsed_settings(self) -> "ModelSettings":
        return MODELS.load(self.model).Settings.parse(self.settings, f"{self.model}.")

    @property
    def variant(self) -> str:
        """The model's name and the settings that differ from its defaults, as in `ac-ode steps=8`."""
        changed = self.parsed_settings().model_dump(mode="json", exclude_defaults=True)
        shown = (
            f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}" for name, value in changed.items()
        )
        return " ".join([self.model, *shown])

    @property
    def label(self) -> str:
        """Tells the runs of one command apart."""
        parts = [self.variant, f"seed {self.seed}"]
        parts += [f"label_delay={self.label_delay}"] if self.label_delay else []
        parts += [f"mask {self.hidden_mask}"] if self.hidden_mask is not None else []
        parts += [f"trained on {self.trained_on.name}"] if self.trained_on else []
        return " ".join(parts)
