"""Every experiment of the paper."""

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from benchmark.config import Request, RunSettings
from benchmark.datasets.errors import UserError, unknown
from benchmark.plugins import DATASETS
from benchmark.studies.figures import TEST_METRICS, episodes, highest, metric_table, thin_evidence
from benchmark.studies.sensitivity import SCENARIOS
from benchmark.studies.study import STUDIES, Entry, Findings, Report, Result, Study, grouped
from benchmark.study_records import StudyRecord, Table

if TYPE_CHECKING:
    from benchmark.planning import PlannedRun

WEDNESDAY, PORTSCAN = SCENARIOS
RELEASES = {PORTSCAN: "cicids2017", WEDNESDAY: "cicids2017", "optc": "optc", "lanl": "lanl"}
"""The paper's data sets, smallest first, each with the release that holds it."""


class Comparison(Study):
    """The models side by side on one data set."""

    def entries(self) -> list[Entry]:
        return [Entry(spec, {}) for spec in self.request.runs()]

    def findings(self, results: Sequence[Result]) -> Findings:
        table = metric_table("On test", ["model"], grouped(results, lambda r: (r.run.spec.variant,)), TEST_METRICS)
        caution = thin_evidence(episodes([self.runner.dataset(results[0].run.spec.data)], "test"), "test")
        return Findings([table], highest(grouped(results, lambda result: result.run.spec.variant)) + caution)


class Paper(Study):
    """Run all of the paper's experiments under its protocol, on whichever data sets are present."""

    class Settings(Study.Settings):
        lanl: Path | None = Field(None, description="LANL's logs. Default: lanl/ under --data, or the download.")
        cicids2017: Path | None = Field(None, description="CICIDS2017's files. Default: likewise.")
        optc: Path | None = Field(None, description="OpTC's logs. Default: likewise.")

    defaults: ClassVar = {"protocol": "paper"}

    def entries(self) -> list[Entry]:
        return [entry for part in self._parts for entry in part.entries()]

    def plan(self) -> list["PlannedRun"]:
        for name, reason in self._missing.items():
            print(f"Not present: {name}. {reason}", file=sys.stderr)
        return super().plan()

    def run(self) -> Report:
        if not self._parts:
            reasons = "".join(f"\n{name}: {reason}" for name, reason in self._missing.items())
            raise UserError(
                "None of the paper's data sets is present. Name their logs with --lanl, --cicids2017 or --optc, or "
                f"give --data a folder that holds folders of those names.{reasons}"
            )
        self.runner.identify([entry.spec for entry in self.entries()])
        parts, findings = [part.run() for part in self._parts], self.findings([])
        title = "paper: the experiments above"
        record = StudyRecord(self.kind, self.kind, title, [], findings.tables, findings.conclusion, findings.details)
        return Report(record, [], parts)

    def findings(self, results: Sequence[Result]) -> Findings:
        rows = [[name, self._missing.get(name, "present")] for name in RELEASES]
        conclusion = [f"{len(self._parts)} experiments have ended. `benchmark report` draws them."]
        if self._missing:
            conclusion.append(f"Not present: {', '.join(self._missing)}. The experiments that need them are left out.")
        return Findings([Table("Data sets", ["data set", "state"], rows)], conclusion, {"missing": self._missing})

    @cached_property
    def _missing(self) -> dict[str, str]:
        """For each data set that cannot be used, why not."""
        asked, missing = self.request.settings, {}
        if asked.protocol != "paper":
            raise UserError("This study runs under --protocol paper. For `strict`, run each study by its own name.")
        if asked.dataset and asked.dataset not in (names := {*RELEASES, *RELEASES.values()}):
            raise unknown("data set of the paper", asked.dataset, names)
        for path in (self.request.source, *dict(self.settings).values()):
            if path and not path.exists():
                raise UserError(f"{path} does not exist.")
        known = {f"dataset.{key}" for name in RELEASES for key in DATASETS.load(name).Settings.model_fields}
        for key in self.request.sections.get("dataset", {}):
            if f"dataset.{key}" not in known:
                raise unknown("setting", f"dataset.{key}", known)
        for name, release in RELEASES.items():
            if asked.dataset not in (None, name, release):
                missing[name] = "It was not asked for."
                continue
            data = self._request(name).data
            try:
                self.runner.dataset(data)
            except UserError as error:
                missing[name] = str(error)
        return missing

    @cached_property
    def _parts(self) -> list[Study]:
        return list(self._experiments([name for name in RELEASES if name not in self._missing]))

    def _experiments(self, present: Sequence[str]) -> Iterator[Study]:
        has_ac_ode = "ac-ode" in self.request.model_settings()
        for name in present:
            yield Comparison("comparison", self._request(name), Comparison.Settings(), self.runner)
            if has_ac_ode and name != "optc":
                yield self._part("ablation", self._request(name, models=("ac-ode",)))
            if name == WEDNESDAY and PORTSCAN in present:
                if has_ac_ode:
                    yield self._part("sensitivity", self._request(name, models=("ac-ode",), dataset=None))
                yield self._part("cross-scenario", self._request(name))
            if name == "lanl":
                yield self._part("cross-host", self._request(name))
            if name != PORTSCAN:
                timed_epochs = min(self.request.settings.epochs, STUDIES.load("efficiency").defaults["epochs"])
                yield self._part("efficiency", self._request(name, seeds=None, epochs=timed_epochs))

    def _part(self, kind: str, request: Request) -> Study:
        study = STUDIES.load(kind)
        return study(kind, request, study.Settings(), self.runner)

    def _request(self, name: str, **changes: Any) -> Request:
        """The user's request for one data set. A change to None leaves the value to the experiment."""
        asked = self.request
        values = asked.settings.model_dump(exclude_unset=True) | {"dataset": name} | changes
        settings = RunSettings.parse({key: value for key, value in values.items() if value is not None})
        fields = DATASETS.load(name).Settings.model_fields
        own = {key: value for key, value in asked.sections.get("dataset", {}).items() if key in fields}
        return Request(settings, self._log_of(RELEASES[name]), {**asked.sections, "dataset": own})

    def _log_of(self, release: str) -> Path | None:
        """None stands for the workspace's download."""
        folder: Path | None = self.request.source
        if named := getattr(self.settings, release):
            return Path(named).expanduser().absolute()
        if folder is None or self.request.settings.dataset:
            return folder
        inside = {path.name.lower(): path for path in [folder, *folder.glob("*/")]}
        return inside.get(release)
