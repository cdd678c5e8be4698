"""Section 4.5 of the paper."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import Any, ClassVar

from pydantic import Field

from benchmark.datasets.errors import UserError
from benchmark.plugins import MODELS
from benchmark.specs import DataSpec, RunSpec
from benchmark.studies.figures import AP, Runs, episodes, mean, metric_table, shown, thin_evidence
from benchmark.studies.optuna_storage import OptunaStorage, StorageSettings
from benchmark.studies.study import Entry, Findings, Report, Result, Study, grouped, with_settings
from benchmark.study_records import Factors

PAPER_AXES = ("history=1,3,6,9,12", "steps=1,2,4,6,8")
SCENARIOS = ("cicids2017-wednesday", "cicids2017-portscan")
MOST_CELLS = 1000

Axes = dict[str, list[Any]]


class Sensitivity(Study):
    """Vary the history length L and the ODE steps K, or any other settings."""

    class Settings(StorageSettings):
        vary: tuple[str, ...] = Field((), description="A setting and its values, as in hidden=32,64. Default: L and K.")
        full: bool = Field(False, description="Run the whole grid, not one setting at a time around the defaults.")

    defaults: ClassVar = {"models": ("ac-ode",), "dataset": "cicids2017"}

    def entries(self) -> list[Entry]:
        return [
            Entry(with_settings(replace(spec, data=data), cell), cell)
            for data in self._data
            for spec in self.request.runs()
            for cell in self._cells(spec)
        ]

    def run(self) -> Report:
        # A wrong address is told before the runs, and a wrong request before the address.
        self.runner.identify([entry.spec for entry in self.entries()])
        self._storage = OptunaStorage(self.runner.store, self.settings.storage)
        return super().run()

    def findings(self, results: Sequence[Result]) -> Findings:
        findings = Findings([], [], {"defaults": {}, "best": {}, "optuna": {"storage": self._storage.address}})
        for model, spec in {spec.model: spec for spec in self.request.runs()}.items():
            own = (result for result in results if result.run.spec.model == model)
            cells = grouped(own, lambda result: tuple(result.factors.values()))
            rows = {cell: _mean_over_data(runs) for cell, runs in cells.items()}
            names, default = list(self._axes(spec)), self._default(spec)
            metrics = {"val_score": "validation score"} | {name: f"test {heading}" for name, heading in AP.items()}
            findings.tables.append(metric_table(model, names, rows, metrics))
            findings.details["defaults"][model] = default
            if best := self._record_and_choose(spec, cells, findings):
                scores = [shown(mean(rows[tuple(cell.values())], "val_score")) for cell in (best, default)]
                against = "the defaults" if best == default else f"the defaults ({_text(default)}) score {scores[1]}"
                findings.conclusion.append(
                    f"Best for {model} on validation: {_text(best)}, with {scores[0]}; {against}."
                )
                findings.details["best"][model] = best
        if len(self._data) > 1:
            findings.conclusion.append("Each figure is the mean over the two scenarios.")
        findings.conclusion.extend(
            thin_evidence(episodes(map(self.runner.dataset, self._data), "validation"), "validation")
        )
        return findings

    @cached_property
    def _data(self) -> list[DataSpec]:
        data = self.request.data
        if data.protocol == "paper" and "dataset" not in self.given:
            return [replace(data, name=name) for name in SCENARIOS]
        return [data]

    def _axes(self, spec: RunSpec) -> Axes:
        """Typed values, with the model's default among them."""
        axes, fields = {}, MODELS.load(spec.model).Settings.model_fields
        for text in self.settings.vary or [axis for axis in PAPER_AXES if axis.partition("=")[0] in fields]:
            name, _, listed = text.partition("=")
            name = name.strip().removeprefix("model.").removeprefix(f"{spec.model}.")
            words = [word.strip() for word in listed.split(",") if word.strip()]
            if not words:
                raise UserError(f"--vary takes a setting and its values, as in --vary history=1,3,6, not {text!r}.")
            cells = [*({name: word} for word in words), {}]
            typed = [with_settings(spec, cell).parsed_settings().model_dump(mode="json")[name] for cell in cells]
            axes[name] = list(dict.fromkeys(typed))
            if all(isinstance(value, int | float) for value in typed):
                axes[name].sort()
        return axes

    def _default(self, spec: RunSpec) -> Factors:
        settings = spec.parsed_settings().model_dump(mode="json")
        return {name: settings[name] for name in self._axes(spec)}

    def _cells(self, spec: RunSpec) -> list[Factors]:
        axes, default = self._axes(spec), self._default(spec)
        lines = [list(axes.values())]
        if not self.settings.full:
            lines = [[axes[name] if name == varied else [default[name]] for name in axes] for varied in axes]
        cells: dict[tuple[Any, ...], Factors] = {}
        for cell in (cell for line in lines for cell in product(*line)):
            cells[cell] = dict(zip(axes, cell, strict=True))
            if len(cells) > MOST_CELLS:
                raise UserError(f"The grid has more than {MOST_CELLS} cells. Vary less, or use `benchmark study tune`.")
        return list(cells.values())

    def _record_and_choose(
        self, spec: RunSpec, cells: dict[tuple[Any, ...], Any], findings: Findings
    ) -> Factors | None:
        """Each cell is one Optuna trial, once all its seeds have finished. Of equal cells the defaults win."""
        import optuna

        axes, default = self._axes(spec), self._default(spec)
        keys = (run.identity.key for run in self.runner.identify([run.spec for runs in cells.values() for run in runs]))
        study = f"{self.name_for(keys)}-{spec.model}"
        if self.runner.force:
            self._storage.forget(study)
        findings.details["optuna"].setdefault("studies", []).append(study)
        distributions: dict[str, Any] = {
            name: optuna.distributions.CategoricalDistribution(axes[name]) for name in axes
        }
        trials = [
            optuna.trial.create_trial(
                params=dict(zip(axes, cell, strict=True)),
                distributions=distributions,
                value=mean(runs, "val_score"),
                user_attrs={"cell": json.dumps(cell), "runs": [run.run_id for run in runs]},
            )
            for cell, runs in cells.items()
            if all("val_score" in run.metrics for run in runs)
        ]
        self._storage.add(study, trials)
        best = max(trials, key=lambda trial: (trial.value, trial.params == default), default=None)
        return best.params if best else None


def _mean_over_data(runs: Runs) -> Runs:
    """One result for each seed. A metric that one data set lacks has no mean."""
    merged = []
    for seed in dict.fromkeys(run.spec.seed for run in runs):
        parts = [run for run in runs if run.spec.seed == seed]
        names = [name for name in parts[0].metrics if all(name in part.metrics for part in parts)]
        metrics = {name: fmean(part.metrics[name] for part in parts) for name in names}
        merged.append(replace(parts[0], metrics=metrics, status="finished" if names else "failed"))
    return merged


def _text(cell: Factors) -> str:
    return " ".join(f"{name}={value}" for name, value in cell.items())
