"""Take a list of runs to their results, doing only what is not done yet."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from benchmark.datasets.dataset import Dataset
from benchmark.datasets.errors import UserError
from benchmark.devices import devices_for
from benchmark.execution import Executor
from benchmark.identity import Identity, identify
from benchmark.progress import RunProgress
from benchmark.results import RunResult
from benchmark.specs import DataSpec, RunSpec
from benchmark.splits import EPISODES_FOR_A_VERDICT, describe_split, split_targets
from benchmark.store import Store
from benchmark.tracking import experiment_name, notes_on


@dataclass(frozen=True)
class PlannedRun:
    spec: RunSpec
    dataset: Dataset
    identity: Identity
    done: RunResult | None


class Runner:
    def __init__(self, workspace: Path, device: str = "auto", force: bool = False) -> None:
        self.workspace, self.force = workspace.absolute(), force
        self.devices = devices_for(device)
        self._datasets: dict[DataSpec, Dataset] = {}
        self._store: Store | None = None

    @property
    def store(self) -> Store:
        """Opened late, so that a mistake in the request is told at once."""
        self._store = self._store or Store(self.workspace)
        return self._store

    def dataset(self, spec: DataSpec) -> Dataset:
        if spec not in self._datasets:
            self._datasets[spec] = _trainable(spec.open(self.workspace))
        return self._datasets[spec]

    def plan(self, specs: Sequence[RunSpec]) -> list[PlannedRun]:
        """Check everything, read the data, and look up what is finished already."""
        identities = [identify(spec, self.dataset(spec.data)) for spec in specs]
        places = {(experiment_name(self.dataset(s.data)), i.group) for s, i in zip(specs, identities, strict=True)}
        finished = {}
        for experiment, group in () if self.force else places:
            for run in self.store.runs(self.store.experiment(experiment), "FINISHED", role="run", group=group):
                finished.setdefault(run.data.tags["key"], run)
        return [
            PlannedRun(spec, self.dataset(spec.data), identity, RunResult.reused(spec, run) if run else None)
            for spec, identity in zip(specs, identities, strict=True)
            for run in [finished.get(identity.key)]
        ]

    def run(self, specs: Sequence[RunSpec]) -> list[RunResult]:
        """Results in the order of `specs`. A run that fails does not stop the others."""
        plan = self.plan(specs)
        self._close_abandoned_runs()
        results = {each.identity.key: each.done for each in plan if each.done}
        to_do = {each.identity.key: each for each in plan if not each.done}
        executor = Executor(self.store, self.devices[0])
        with RunProgress(len(to_do)) as progress:
            for note in dict.fromkeys(
                note for dataset in {each.dataset for each in plan} for note in _cautions(dataset)
            ):
                progress.say(f"Note: {note}")
            if results:
                progress.say(f"Reusing {len(results)} finished runs. --force runs them again.")
            for key, each in to_do.items():
                with progress.running(each.spec) as on_step:
                    results[key] = executor.execute(each.spec, each.identity, each.dataset, on_step, self.force)
                progress.ended(results[key])
        return [results[each.identity.key] for each in plan]

    def _close_abandoned_runs(self) -> None:
        """A run whose lock is free has lost its process."""
        store = self.store
        for run in list(store.runs(status="RUNNING", workspace=store.workspace_id)):
            tags = run.data.tags
            try:
                with store.lock(tags.get("key", tags["group"])).acquire(blocking=False):
                    if store.client.get_run(run.info.run_id).info.status == "RUNNING":
                        store.client.set_terminated(run.info.run_id, "KILLED" if "key" in tags else "FINISHED")
            except Timeout:
                continue


def _trainable(dataset: Dataset) -> Dataset:
    if not dataset.reading.labelled:
        raise UserError(f"The {dataset.name} log has no attack labels, so there is nothing to train on or to test.")
    for split, targets in split_targets(dataset).items():
        if not len(targets):
            raise UserError(
                f"The log is too short: its {len(dataset)} windows of {dataset.schema.window_seconds} s leave no "
                f"{split} sample. Use a longer log, or shorter windows with --set dataset.window=SECONDS."
            )
    return dataset


def _cautions(dataset: Dataset) -> list[str]:
    cautions = notes_on(dataset)
    splits = {split: describe_split(dataset, targets) for split, targets in split_targets(dataset).items()}
    if not splits["train"]["attack_windows"]:
        cautions.append("The training split has no attacks, so a model has nothing to learn from.")
    if not splits["validation"]["attack_windows"]:
        cautions.append("The validation split has no attacks, so the best epoch is chosen by loss.")
    if (episodes := splits["test"]["episodes"]) < EPISODES_FOR_A_VERDICT:
        cautions.append(
            f"Attack episodes in the test split: {episodes}. A verdict on which model is better needs "
            f"{EPISODES_FOR_A_VERDICT}."
        )
    return cautions
