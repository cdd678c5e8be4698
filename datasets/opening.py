"""From a data set's name and files to its graphs, by way of the cache."""

from dataclasses import replace
from pathlib import Path

from benchmark.datasets.dataset import Dataset
from benchmark.datasets.files import is_simulated
from benchmark.datasets.rules import Protocol
from benchmark.datasets.settings import Settings
from benchmark.datasets.source import Data, Source


def open_dataset(
    name: str, source: type[Source], data: "Data | None", settings: Settings, protocol: Protocol, workspace: Path
) -> Dataset:
    """Read the log unless the workspace has its graphs already. `settings` is an instance of `source.Settings`."""
    from benchmark.datasets.cache import prepared

    if not isinstance(settings, source.Settings):
        raise TypeError(f"The settings of {name!r} must be a {source.Settings.__qualname__}.")
    reader = source(source.default_data(name, settings, workspace) if data is None else data, settings, protocol)
    stored = prepared(name, reader, workspace)
    timeline = stored.timeline
    rules = reader.rules(timeline)
    paths = {file.path for file in reader.files}
    return Dataset(
        name,
        timeline.roster,
        stored.windows,
        timeline.clock,
        timeline.captures,
        timeline.attacks,
        replace(rules, notes=(*stored.notes, *rules.notes)),
        stored.reading,
        "simulated" if any(map(is_simulated, paths)) else reader.origin(timeline, stored.reading),
        stored.fingerprint,
    )
