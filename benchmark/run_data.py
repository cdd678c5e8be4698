"""The data sets of a command's runs: opened once, checked, and what to tell the user about them."""

from collections.abc import Sequence
from pathlib import Path

from benchmark import transfer
from benchmark.datasets.dataset import Dataset
from benchmark.datasets.errors import UserError
from benchmark.planning import PlannedRun
from benchmark.specs import DataSpec, RunSpec
from benchmark.splits import EPISODES_FOR_A_VERDICT, SPLITS, Split, describe_split, split_targets
from benchmark.tracking import notes_on


class RunData:
    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._datasets: dict[DataSpec, Dataset] = {}
        self._scenarios: dict[tuple[DataSpec, DataSpec], tuple[Dataset, Dataset]] = {}

    def whole(self, spec: DataSpec) -> Dataset:
        return _usable(self._opened(spec), SPLITS)

    def of(self, spec: RunSpec) -> tuple[Dataset, Dataset | None]:
        """The run's data set and, if it is trained on another, that one, each cut as the run uses it."""
        if spec.trained_on is None:
            return self.whole(spec.data), None
        if (pair := (spec.data, spec.trained_on)) not in self._scenarios:
            target, source = map(self._opened, pair)
            transfer.require_transferable(source, target)
            target = _usable(transfer.as_target(target), ["test"])
            self._scenarios[pair] = target, _usable(transfer.as_source(source), ["train", "validation"])
        return self._scenarios[pair]

    def _opened(self, spec: DataSpec) -> Dataset:
        if spec not in self._datasets:
            self._datasets[spec] = spec.open(self._workspace)
        return self._datasets[spec]


def _usable(dataset: Dataset, splits: Sequence[Split]) -> Dataset:
    if not dataset.reading.labelled:
        raise UserError(f"The {dataset.name} log has no attack labels, so there is nothing to train on or to test.")
    for split, targets in split_targets(dataset).items():
        if split in splits and not len(targets):
            raise UserError(
                f"The log is too short: its {len(dataset)} windows of {dataset.schema.window_seconds} s leave no "
                f"{split} sample. Use a longer log, or shorter windows with --set dataset.window=SECONDS."
            )
    return dataset


def cautions_for(run: PlannedRun) -> list[str]:
    fitted = run.source or run.dataset
    cautions = notes_on(run.dataset) + notes_on(fitted)
    if run.spec.efficiency:
        return cautions
    if not describe_split(fitted, split_targets(fitted)["train"])["attack_windows"]:
        cautions.append("The training split has no attacks, so a model has nothing to learn from.")
    if not describe_split(fitted, split_targets(fitted)["validation"])["attack_windows"]:
        cautions.append("The validation split has no attacks, so the best epoch is chosen by loss.")
    episodes = describe_split(run.dataset, split_targets(run.dataset)["test"])["episodes"]
    if run.spec.test and episodes < EPISODES_FOR_A_VERDICT:
        cautions.append(
            f"Attack episodes in the test split: {episodes}. A verdict on which model is better needs "
            f"{EPISODES_FOR_A_VERDICT}."
        )
    return cautions
