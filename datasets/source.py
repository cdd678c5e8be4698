"""The contract of a data set: a class that reads one log format and yields events."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, TypeAlias

import numpy as np
import polars as pl
from pydantic import Field

from benchmark.datasets import settings
from benchmark.datasets.dataset import Origin, Reading
from benchmark.datasets.errors import UserError
from benchmark.datasets.files import LogFile, find_files
from benchmark.datasets.layout import Layout
from benchmark.datasets.rules import Protocol, Rules, cuts_by_share
from benchmark.datasets.schema import Ints, Roster
from benchmark.datasets.times import parse_moment
from benchmark.datasets.window import Attacks

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "Path | pd.DataFrame"

MOST_HOSTS_FOR_ALL_PAIRS = 200


@dataclass(frozen=True, eq=False)
class Timeline:
    """What a log turned out to cover. The fields are those of `Dataset`."""

    clock: Ints
    captures: tuple[range, ...]
    roster: Roster
    attacks: Attacks

    def __len__(self) -> int:
        return len(self.clock)

    @property
    def starts(self) -> Ints:
        """[windows] each window's first second."""
        return self.clock * self.roster.schema.window_seconds

    def position(self, second: int) -> int:
        """How many windows start before that second."""
        return int(np.searchsorted(self.starts, second))


class Source(ABC):
    """A data set. Only `events` must be written; the first line of the docstring describes it in `data list`."""

    class Settings(settings.Settings):
        window: int = Field(300, ge=1, le=366 * 86_400, description="Seconds in a window.")
        start: str | None = Field(None, description="Leave out events before this time: seconds, or ISO text.")
        end: str | None = Field(None, description="Leave out events from this time on.")

    download: ClassVar[str | None] = None
    """The folder under `workspace/downloads` that is read when no data is named."""
    how_to_get: ClassVar[str] = ""
    """A sentence for the user who has no data yet."""
    protocol_shapes_graphs: ClassVar[bool] = True
    """False if only `rules` reads the protocol, so that both protocols share one cache."""
    scenario: ClassVar[tuple[float | None, float | None]] = (None, None)
    """The period that is read unless the settings name another."""
    part_of: ClassVar[str | None] = None
    """For a scenario, the data set that reads any log of its format. `predict` reads with that one."""

    def __init__(self, data: Data, settings: Settings, protocol: Protocol) -> None:
        self.data, self.settings, self.protocol = data, settings, protocol
        # `events` fills these in as it reads, and they are cached with the graphs.
        self.skipped: Counter[str] = Counter()
        """Rows left out, by reason."""
        self.unmatched_labels = 0
        self.derived_events = 0
        """Rows yielded that are no rows of the log, as OpTC's host-to-host flows restate some of its events."""
        self.spellings: dict[str, str] = {}
        """How to show a host, where the events name it in a plainer form than the log does."""
        self.notes: list[str] = []
        """Put before the notes of the rules."""

    @classmethod
    def default_data(cls, name: str, settings: Settings, workspace: Path) -> Path:
        """What to read when the user names no data."""
        folder = workspace / "downloads" / (cls.download or name)
        if not folder.is_dir() or not find_files(folder):
            raise UserError(f"The data set {name!r} needs its log: name it with --data PATH. {cls.how_to_get}".strip())
        return folder

    @property
    def path(self) -> Path:
        if not isinstance(self.data, Path):
            raise UserError("This data set reads files. For a DataFrame, use the data set 'table'.")
        return self.data

    @cached_property
    def files(self) -> list[LogFile]:
        """Every file that `events` reads, labels included. The cache watches these, and progress follows them."""
        return find_files(self.data) if isinstance(self.data, Path) else []

    def layout(self) -> Layout:
        """Asked once, before `events`."""
        return Layout()

    @abstractmethod
    def events(self) -> Iterator[pl.DataFrame]:
        """Batches that fit in memory, in any order, with the columns that `benchmark.datasets.layout` lists."""

    def period(self) -> tuple[float | None, float | None]:
        """The start and end, in seconds, outside which events are left out and counted as skipped."""
        start, end = parse_moment(self.settings.start, "dataset.start"), parse_moment(self.settings.end, "dataset.end")
        return self.scenario[0] if start is None else start, self.scenario[1] if end is None else end

    def rules(self, timeline: Timeline) -> Rules:
        """By default 60/20/20, with all pairs as candidates in a small graph and the recent ones in a large."""
        if timeline.roster.hosts <= MOST_HOSTS_FOR_ALL_PAIRS:
            return Rules(self.protocol, cuts_by_share(len(timeline)), "all", negatives_per_positive=5)
        return Rules(self.protocol, cuts_by_share(len(timeline)), "recent", negatives_per_positive=10)

    def origin(self, timeline: Timeline, reading: Reading) -> Origin:
        """Not asked of simulated files. Answer `whole` only if the counts are those of the whole public release."""
        return "own"
