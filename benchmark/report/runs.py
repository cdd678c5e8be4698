"""The finished runs of a workspace, gathered into contenders: runs that differ only in their seed."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

from benchmark import score_sheet
from benchmark.datasets.errors import UserError
from benchmark.report.bootstrap import condensed
from benchmark.report.wording import ORIGIN_MARKS
from benchmark.score_sheet import ScoreSheet
from benchmark.store import Store

if TYPE_CHECKING:
    from mlflow.entities import Run

SCHEDULE = ("epochs", "patience")


@dataclass(frozen=True, eq=False)
class Contender:
    runs: Sequence["Run"]
    """One for each seed, newest first."""

    @property
    def tags(self) -> dict[str, str]:
        return dict(self.runs[0].data.tags)

    @property
    def parameters(self) -> dict[str, str]:
        return dict(self.runs[0].data.params)

    @property
    def model(self) -> str:
        return self.parameters["model"]

    @property
    def is_floor(self) -> bool:
        return self.tags["floor"] == "true"

    @property
    def settings(self) -> dict[str, str]:
        """All of the model's settings, and the schedule if it is trained in epochs."""
        return {name: value for name, value in self.parameters.items() if name.startswith("model.") or name in SCHEDULE}

    @property
    def changed(self) -> dict[str, str]:
        """The model's settings that differ from its defaults."""
        variant = self.tags["variant"]
        return {name: value for name, value in self.settings.items() if f" {name.removeprefix('model.')}=" in variant}

    @property
    def tuned_by(self) -> set[str]:
        """Studies can share a winner, and the tag `tuned` names only the last."""
        tags = (tag for run in self.runs if "tuned" in run.data.tags for tag in run.data.tags)
        return {tag.removeprefix("study.") for tag in tags if tag.startswith("study.tune-")}

    @property
    def card(self) -> dict[str, Any]:
        return dict(json.loads(self.tags["data_card"]))

    @property
    def notes(self) -> list[str]:
        return [note for note in self.tags.get("mlflow.note.content", "").split("\n\n") if note]

    @property
    def marks(self) -> list[str]:
        return [ORIGIN_MARKS[self.tags["origin"]]] if self.tags["origin"] in ORIGIN_MARKS else []

    @property
    def experiment(self) -> str:
        return str(self.runs[0].info.experiment_id)

    def values(self, metric: str) -> list[float]:
        return [run.data.metrics[metric] for run in self.runs if metric in run.data.metrics]

    def is_only_in(self, *kinds: str) -> bool:
        """Whether every seed belongs to a study of one of these kinds."""
        prefixes = tuple(f"study.{kind}-" for kind in kinds)
        return all(any(tag.startswith(prefixes) for tag in run.data.tags) for run in self.runs)

    def sheets(self, store: Store) -> list[ScoreSheet]:
        return [condensed(_sheet(store, run)) for run in self.runs]


def contenders(runs: Iterable["Run"]) -> list[Contender]:
    """`runs` come newest first, so a run that was forced again hides its earlier self."""
    groups: dict[str, dict[str, Run]] = defaultdict(dict)
    for run in runs:
        groups[run.data.tags["group"]].setdefault(run.data.tags["key"], run)
    return [Contender(list(by_key.values())) for by_key in groups.values()]


def _sheet(store: Store, run: "Run") -> ScoreSheet:
    from mlflow.exceptions import MlflowException

    with tempfile.TemporaryDirectory(dir=store.scratch) as folder:
        try:
            return ScoreSheet.load(store.download(run.info.run_id, score_sheet.FILE_NAME, Path(folder)))
        except (MlflowException, OSError, BadZipFile, EOFError) as error:
            raise UserError(
                f"Cannot read the scores of the run {run.info.run_name!r} ({run.info.run_id}): {error} "
                "Run it again with --force, or delete it in `benchmark ui`."
            ) from error
