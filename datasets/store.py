"""A prepared data set on disk: one flat file for each array of `Window`, an index, and a description."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields
from itertools import pairwise
from pathlib import Path
from typing import Any, overload

import numpy as np

from benchmark.datasets.dataset import Reading
from benchmark.datasets.grouping import Column
from benchmark.datasets.schema import Ints, Roster, Schema
from benchmark.datasets.source import Timeline
from benchmark.datasets.tables import Tables
from benchmark.datasets.window import Attacks, Window

FORMAT_VERSION = 1

_ARRAYS = tuple(field.name for field in fields(Window))
_ATTACK_COLUMNS = tuple(field.name for field in fields(Attacks))


class StoredWindows(Sequence[Window]):
    """Read-only views of six memory-mapped files, however many windows there are. Pickles as its path."""

    def __init__(self, folder: Path, schema: Schema, node_bounds: Ints, edge_bounds: Ints) -> None:
        self._arguments = folder, schema, node_bounds, edge_bounds
        self._arrays: list[tuple[Column, Ints]] = []
        for name in _ARRAYS:
            like = getattr(Window.empty(schema), name)
            bounds = node_bounds if name.startswith("node") else edge_bounds
            mapped = np.memmap(folder / f"{name}.bin", like.dtype, "r", shape=(int(bounds[-1]), *like.shape[1:]))
            self._arrays.append((np.asarray(mapped), bounds))

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredWindows, self._arguments

    def __len__(self) -> int:
        return len(self._arrays[0][1]) - 1

    @overload
    def __getitem__(self, index: int) -> Window: ...
    @overload
    def __getitem__(self, index: slice) -> list[Window]: ...
    def __getitem__(self, index: int | slice) -> Window | list[Window]:
        found = range(len(self))[index]
        if isinstance(found, range):
            return [self[position] for position in found]
        return Window(*(array[bounds[found] : bounds[found + 1]] for array, bounds in self._arrays))


@dataclass(frozen=True, eq=False)
class Stored:
    timeline: Timeline
    windows: StoredWindows
    reading: Reading
    notes: tuple[str, ...]
    fingerprint: str


def write(
    folder: Path,
    roster: Roster,
    clock: Ints,
    captures: Sequence[range],
    tables: Iterable[Tables],
    reading: Reading,
    notes: Sequence[str],
    spellings: Mapping[str, str],
) -> None:
    digests = {name: hashlib.sha256() for name in _ARRAYS}
    nodes, edges, attacks = np.zeros(len(clock), np.int64), np.zeros(len(clock), np.int64), []
    with ExitStack() as stack:
        files = {name: stack.enter_context((folder / f"{name}.bin").open("wb")) for name in _ARRAYS}
        for part in tables:
            for name, file in files.items():
                file.write(getattr(part.rows, name))
                digests[name].update(getattr(part.rows, name))
            nodes += np.bincount(part.node_windows, minlength=len(clock))
            edges += np.bincount(part.edge_windows, minlength=len(clock))
            attacks.append(part.attacks)
    index: dict[str, Any] = {
        "clock": clock,
        "capture_bounds": np.array([0, *(capture.stop for capture in captures)], np.int64),
        "node_bounds": np.append(0, np.cumsum(nodes)),
        "edge_bounds": np.append(0, np.cumsum(edges)),
        "kinds": roster.kinds,
        "owners": roster.owners,
        **{f"attack_{name}": np.concatenate([getattr(part, name) for part in attacks]) for name in _ATTACK_COLUMNS},
    }
    np.savez(folder / "index.npz", **index)
    content = {"schema": asdict(roster.schema), "names": roster.names}
    digest = hashlib.sha256(json.dumps(content).encode())
    for piece in [each.digest() for each in digests.values()] + [hashlib.sha256(a).digest() for a in index.values()]:
        digest.update(piece)
    description = {
        "format_version": FORMAT_VERSION,
        "fingerprint": digest.hexdigest()[:16],
        "reading": asdict(reading),
        "notes": notes,
        "names": [spellings.get(name, name) for name in roster.names[: roster.hosts]] + [*roster.names[roster.hosts :]],
    }
    (folder / "dataset.json").write_text(json.dumps(content | description), encoding="utf-8")


def read(folder: Path) -> Stored:
    description = json.loads((folder / "dataset.json").read_text(encoding="utf-8"))
    with np.load(folder / "index.npz") as archive:
        index = dict(archive)
    schema = Schema.from_json(description["schema"])
    timeline = Timeline(
        index["clock"],
        tuple(range(*pair) for pair in pairwise(index["capture_bounds"].tolist())),
        Roster(schema, tuple(description["names"]), index["kinds"], index["owners"]),
        Attacks(*(index[f"attack_{name}"] for name in _ATTACK_COLUMNS)),
    )
    windows = StoredWindows(folder, schema, index["node_bounds"], index["edge_bounds"])
    reading = Reading(**description["reading"])
    return Stored(timeline, windows, reading, tuple(description["notes"]), description["fingerprint"])
