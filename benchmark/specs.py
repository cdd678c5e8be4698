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


@dataclass(frozen=True, eq=False)
class DataSpec:
    name: str
    data: "Data | None" = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    protocol: Protocol = "strict"

    def parsed_settings(self) -> Settings:
        return DATASETS.load(self.name).Settings.parse(self.settings, "dataset.")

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
