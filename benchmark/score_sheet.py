"""What a run keeps of its test scores: enough for exact metrics and a bootstrap, at a sliver of their size."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from benchmark.datasets.rules import Task
from benchmark.datasets.schema import Floats, Ints
from benchmark.formats import SCORES_FORMAT, require_readable
from benchmark.metrics import measure
from benchmark.ranking import Ranking

FILE_NAME = "scores.npz"


class Listing(NamedTuple):
    """Scored items by window. A host is listed as its own source and destination."""

    window: NDArray[np.int32]
    """Positions in `ScoreSheet.clock`."""
    source: NDArray[np.int32]
    """Positions in `ScoreSheet.names`."""
    destination: NDArray[np.int32]
    score: Floats


@dataclass(frozen=True, eq=False)
class ScoreSheet:
    clock: Ints
    """[windows] each target window's start in seconds, divided by the window length."""
    window_seconds: int
    names: NDArray[np.str_]
    rankings: dict[str, Ranking]
    """By view: `node`, `node_destination` and `edge`, and each of them with `_onset`."""
    top: dict[Task, Listing]
    """Each window's 100 highest scores, highest first."""
    positives: dict[Task, Listing]
    mean_risk: dict[Task, Floats]
    """[windows] the mean sigmoid of the scores."""

    def metrics(self) -> dict[str, float]:
        """Such as `edge_onset_ap`. NaN where undefined."""
        return {
            f"{view}_{name}": value
            for view, ranking in self.rankings.items()
            for name, value in measure(ranking).items()
        }

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {
            "format": SCORES_FORMAT,
            "clock": self.clock,
            "window_seconds": self.window_seconds,
            "names": self.names,
            "views": list(self.rankings),
            "tasks": list(self.top),
        }
        for view, ranking in self.rankings.items():
            arrays[f"{view}.levels"] = ranking.levels
            for name, counts in (("positives", ranking.positives.tocoo()), ("negatives", ranking.negatives.tocoo())):
                arrays[f"{view}.{name}"] = np.stack([counts.row, counts.col, counts.data])
        for task in self.top:
            arrays[f"{task}.mean_risk"] = self.mean_risk[task]
            for name, listing in (("top", self.top[task]), ("truth", self.positives[task])):
                arrays[f"{task}.{name}.items"], arrays[f"{task}.{name}.scores"] = np.stack(listing[:3]), listing.score
        np.savez_compressed(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path, allow_pickle=False) as arrays:
            require_readable("scores", int(arrays["format"]), SCORES_FORMAT)
            clock, tasks = arrays["clock"], arrays["tasks"].tolist()

            def counts(name: str, width: int) -> csr_array:
                rows, columns, values = arrays[name]
                return csr_array((values, (rows, columns)), shape=(len(clock), width))

            def ranking(view: str) -> Ranking:
                levels = arrays[f"{view}.levels"]
                width = len(levels)
                return Ranking(levels, counts(f"{view}.positives", width), counts(f"{view}.negatives", 2 * width + 1))

            def listings(name: str) -> dict[Task, Listing]:
                return {t: Listing._make([*arrays[f"{t}.{name}.items"], arrays[f"{t}.{name}.scores"]]) for t in tasks}

            return cls(
                clock=clock,
                window_seconds=int(arrays["window_seconds"]),
                names=arrays["names"],
                rankings={view: ranking(view) for view in arrays["views"].tolist()},
                top=listings("top"),
                positives=listings("truth"),
                mean_risk={task: arrays[f"{task}.mean_risk"] for task in tasks},
            )
