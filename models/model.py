"""The contract of every model: rules, trees and neural networks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import Field
from torch import Tensor

from benchmark.datasets.rules import Task
from benchmark.datasets.schema import Schema
from benchmark.datasets.settings import Settings
from benchmark.models.past import Candidates, Example, Past, Scores


@dataclass(frozen=True)
class Between:
    """A range to search, of whole numbers if both ends are."""

    low: float
    high: float
    log: bool = False


SearchSpace = Mapping[str, Between | Sequence[int | float | str | bool]]
"""For each setting that `study tune` may change, a range or the choices."""


class ModelSettings(Settings):
    history: int = Field(6, ge=1, le=512, description="L, the number of snapshots that the model sees")


class Model(ABC):
    """Scores depend on the weights and the arguments alone, never on earlier calls.

    The runner seeds torch before it makes a model. The first line of a model's docstring describes it in
    `benchmark models list`.
    """

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    search_space: ClassVar[SearchSpace] = {}
    floor: ClassVar[bool] = False
    """Whether this is a simple baseline, which the report holds every other model against."""

    def __init__(self, schema: Schema, settings: Any) -> None:
        super().__init__()
        self.schema = schema
        self.settings = settings

    @property
    def tasks(self) -> tuple[Task, ...]:
        """The tasks that the model learns, and is therefore judged on."""
        return ("node", "edge")

    def fit(self, train: Sequence[Example], validation: Sequence[Example]) -> None:  # noqa: B027
        """Learn in one go. Training examples hold sampled candidates, and validation examples hold all."""

    @abstractmethod
    def score(self, past: Past, candidates: Candidates) -> Scores:
        """Logits for every host and every candidate."""

    def score_many(self, samples: Iterable[tuple[Past, Candidates]]) -> Iterator[Scores]:
        """`score` for samples in time order. Override it to share work between them."""
        return (self.score(past, candidates) for past, candidates in samples)

    def weights(self) -> dict[str, Tensor]:
        """All that was learned, as tensors, so that loading it never runs code."""
        return {}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:  # noqa: B027
        """The inverse of `weights`."""
