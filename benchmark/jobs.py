"""What passes between a command and whatever computes its runs. Only the command talks to MLflow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from benchmark.checkpoint import Epoch
    from benchmark.datasets.dataset import Dataset
    from benchmark.identity import Identity
    from benchmark.specs import RunSpec

ATTEMPTS = 3
"""How often a run is started before the deaths of its workers are put down to the run itself."""


@dataclass(frozen=True, eq=False)
class Job:
    spec: "RunSpec"
    identity: "Identity"
    protocol_code: str
    dataset: "Dataset"
    source: "Dataset | None"
    dataset_settings: dict[str, Any]
    """Those of the data trained on, to be kept with the weights."""
    folder: Path
    """Holds the checkpoint and the results until MLflow has the finished run."""
    lock: str
    """The file that whoever computes the job locks."""

    @property
    def files(self) -> Path:
        return self.folder / "files"


@dataclass(frozen=True)
class Step:
    """Sent when a run starts, and now and then as it trains."""

    epochs_done: float = 0
    epochs: Sequence["Epoch"] = ()


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, float] = field(default_factory=dict)
    parameters: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    epochs: Sequence["Epoch"] = ()
    error: str | None = None
    traceback: str = ""
    halts: bool = False
    """The error is not the run's fault and would strike the next one too, so the command stops."""


Receive = Callable[[str, Step | Outcome], None]
"""Takes the key of a run and its message."""


class Pool(Protocol):
    """Somewhere to compute runs."""

    room: int
    """How many jobs it takes at once."""

    def submit(self, job: Job) -> None: ...

    def deliver(self, receive: Receive) -> None:
        """Wait a moment for messages, and pass them on in the caller's thread."""

    def close(self) -> None:
        """Stop all work at once."""
