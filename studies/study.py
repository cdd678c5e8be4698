"""The contract of a study: it lists runs, and says what their results show.

Studies load for `benchmark study --help`, so their modules import torch and Optuna only inside functions.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from benchmark.code_fingerprint import digest
from benchmark.config import Request
from benchmark.datasets import settings
from benchmark.plugins import Registry
from benchmark.specs import RunSpec
from benchmark.study_records import Factors, Member, StudyRecord, Table, member_tag, save_study

if TYPE_CHECKING:
    from benchmark.datasets.dataset import Dataset
    from benchmark.planning import PlannedRun
    from benchmark.results import RunResult
    from benchmark.runner import Runner

K = TypeVar("K", bound=Hashable)


class Entry(NamedTuple):
    """One run of a study. Its seeds share its factors."""

    spec: RunSpec
    factors: Factors


class Result(NamedTuple):
    run: "RunResult"
    factors: Factors


@dataclass(frozen=True)
class Findings:
    tables: list[Table]
    conclusion: list[str]
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    record: StudyRecord
    results: Sequence[Result]
    parts: Sequence["Report"] = ()

    @property
    def failed(self) -> int:
        """A tuning trial that fails is a result of the search, and does not count."""
        runs = (result.run for result in self.results if result.run.spec.purpose != "tuning")
        return sum(run.status == "failed" for run in runs) + sum(part.failed for part in self.parts)


class Study(ABC):
    """The first line of a study's docstring describes it in `benchmark study --help`."""

    class Settings(settings.Settings):
        """Each field becomes an option of the study's command, with the field's description as its help."""

    defaults: ClassVar[dict[str, Any]] = {}
    """Values for `models`, `dataset`, `seeds` and the like, where the user gives none."""

    def __init__(self, kind: str, request: Request, settings: Any, runner: "Runner") -> None:
        self.kind, self.settings, self.runner = kind, settings, runner
        self.given = request.settings.model_fields_set
        self.request = changed(request, **{k: v for k, v in self.defaults.items() if k not in self.given})

    @abstractmethod
    def entries(self) -> list[Entry]: ...

    @abstractmethod
    def findings(self, results: Sequence[Result]) -> Findings:
        """`results` are in the order of the entries, and include the runs that failed."""

    def plan(self) -> list["PlannedRun"]:
        return self.runner.plan([entry.spec for entry in self.entries()])

    def run(self) -> Report:
        entries = self.entries()
        name = self.name_for(run.identity.group for run in self.runner.identify([entry.spec for entry in entries]))
        results = self.run_entries(name, entries)
        return self.file(name, results, self.findings(results))

    def name_for(self, parts: Iterable[str]) -> str:
        return f"{self.kind}-{digest(sorted(set(parts)))[:8]}"

    def run_entries(self, name: str, entries: Sequence[Entry]) -> list[Result]:
        specs = [replace(spec, tags={**spec.tags, **member_tag(name, factors)}) for spec, factors in entries]
        return [Result(run, entry.factors) for run, entry in zip(self.runner.run(specs), entries, strict=True)]

    def file(self, name: str, results: Sequence[Result], findings: Findings) -> Report:
        """Keep the study in MLflow, with what a reader must know about its data."""
        from benchmark.tracking import notes_on

        specs = [result.run.spec for result in results]
        datasets = list(dict.fromkeys(self.runner.data.of(spec)[0] for spec in specs))
        notes = list(dict.fromkeys(note for dataset in datasets for note in notes_on(dataset)))
        members = [
            Member(run.run_id, run.spec.data.name, run.spec.model, run.spec.seed, factors, dict(run.metrics))
            for run, factors in results
            if run.run_id and run.status != "failed"
        ]
        if failed := len(results) - len(members):
            notes.insert(0, f"{failed} of {len(results)} runs failed and are left out.")
        title = f"{self.kind}: {' and '.join(map(_described, datasets))}, {specs[0].data.protocol} protocol"
        conclusion = findings.conclusion + notes
        record = StudyRecord(name, self.kind, title, members, findings.tables, conclusion, findings.details)
        save_study(self.runner.store, record)
        return Report(record, results)


STUDIES: Registry[Study] = Registry("study", "benchmark.studies", "benchmark.studies.study:Study")


def changed(request: Request, **values: Any) -> Request:
    """The request with other values for settings without a prefix."""
    return replace(request, settings=request.settings.model_copy(update=values))


def with_settings(spec: RunSpec, values: dict[str, Any]) -> RunSpec:
    return replace(spec, settings={**spec.settings, **values})


def grouped(results: Iterable[Result], key: Callable[[Result], K]) -> dict[K, list["RunResult"]]:
    groups: dict[K, list[RunResult]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result.run)
    return groups


def _described(dataset: "Dataset") -> str:
    return dataset.name + (f" ({dataset.origin} data)" if dataset.origin in ("simulated", "partial") else "")
