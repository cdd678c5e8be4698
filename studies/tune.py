"""Give every model the same search on validation, and only then test the winners."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import yaml
from pydantic import Field

from benchmark.code_fingerprint import digest
from benchmark.datasets.errors import UserError
from benchmark.specs import RunSpec
from benchmark.studies.figures import TEST_METRICS, episodes, highest, metric_table, shown, thin_evidence
from benchmark.studies.optuna_storage import OptunaStorage, StorageSettings
from benchmark.studies.study import Entry, Findings, Report, Result, Study, grouped
from benchmark.study_records import Table, member_tag

if TYPE_CHECKING:
    from optuna.trial import FrozenTrial

    from benchmark.planning import PlannedRun
    from benchmark.results import RunResult
    from benchmark.studies.search import Search


class Tune(Study):
    """Search each model's settings on validation, write a config, and test the winners on fresh seeds."""

    class Settings(StorageSettings):
        trials: int = Field(20, ge=1, le=10_000, description="Trials for each model. The first has the defaults.")
        batch: int = Field(2, ge=1, description="Trials of one model that are suggested together and can run at once.")
        test: bool = Field(True, description="Test the winners. --no-test leaves the test split untouched.")
        out: Path | None = Field(None, description="Where to write the config. Default: the workspace's studies/.")

    def entries(self) -> list[Entry]:
        """The winners on seeds that no trial used."""
        return [
            Entry(replace(winner, seed=seed + 1, test=True), {"role": "winner"})
            for winner in map(self._winner, self._searches)
            for seed in (self.request.seeds if self.settings.test else ())
        ]

    def plan(self) -> list["PlannedRun"]:
        """Later trials and the winner depend on results to come, so the defaults stand in for them."""
        self._open()
        plan = []
        for model, search in self._searches.items():
            ended = [] if self.runner.force else self._trials(model)
            is_over = not search.next_batch(ended, self.settings.trials)
            (stand_in,) = self.runner.plan([search.base])
            for number in range(len(ended) if is_over else self.settings.trials):
                spec = search.spec_of(ended[number]) if number < len(ended) else search.base
                done = _as_result(spec, ended[number]) if number < len(ended) else None
                identity = replace(stand_in.identity, key=f"{model} trial {number}")
                plan.append(replace(stand_in, spec=spec, identity=identity, done=done))
            winners = self.runner.plan([spec for spec, _ in self.entries() if spec.model == model])
            plan += winners if is_over else [replace(run, done=None) for run in winners]
        return plan

    def run(self) -> Report:
        out = self.settings.out
        if out and (out.is_dir() or not out.parent.is_dir() or out.suffix.lower() not in (".yaml", ".yml")):
            raise UserError(f"--out needs the name of a .yaml file in a folder that exists, not {out}.")
        name = self._open()
        for study in self._studies.values() if self.runner.force else ():
            self._storage.forget(study)
        just_run = {}
        while batch := self._next_batch():
            for result in self.run_entries(name, batch):
                model, number = result.run.spec.model, int(result.factors["trial"])
                just_run[model, number] = result
                trial = self._searches[model].ended_trial(number, result.run, self._curve(result.run))
                self._storage.add(self._studies[model], [trial])
        self._config = self.settings.out or self._storage.folder / f"{name}.yaml"
        self._write_config()
        winners = [Entry(replace(spec, tags={"tuned": name}), factors) for spec, factors in self.entries()]
        results = [
            just_run.get((model, number)) or self._earlier(name, search.spec_of(trial), trial)
            for model, search in self._searches.items()
            for number, trial in enumerate(self._trials(model))
        ] + self.run_entries(name, winners)
        if not results:
            raise UserError("There is nothing to tune: these models have no setting left to search.")
        return self.file(name, results, self.findings(results))

    def findings(self, results: Sequence[Result]) -> Findings:
        header = ["model", "trials", "pruned", "failed", "defaults", "best", "best trial", "its settings"]
        tables = [Table("Search on validation", header, [self._search_row(model) for model in self._searches])]
        dataset = self.runner.dataset(self._searches[next(iter(self._searches))].base.data)
        conclusion = thin_evidence(episodes([dataset], "validation"), "validation")
        winners = grouped((each for each in results if each.factors["role"] == "winner"), lambda r: r.run.spec.model)
        if winners:
            rows = {(model,): runs for model, runs in winners.items()}
            tables.append(metric_table("Winners on test, with fresh seeds", ["model"], rows, TEST_METRICS))
            conclusion += highest(winners) + thin_evidence(episodes([dataset], "test"), "test")
        conclusion.append(f"To use the winners' settings: benchmark run --config {self._config}")
        details = {
            "config": str(self._config),
            "best": {model: dict(self._winner(model).settings) for model in self._searches},
            "optuna": {"storage": self._storage.address, "studies": list(self._studies.values())},
        }
        return Findings(tables, conclusion, details)

    @cached_property
    def _searches(self) -> dict[str, "Search"]:
        from benchmark.studies.search import Search

        firsts = [spec for spec in self.request.runs() if spec.seed == self.request.seeds[0]]
        return {spec.model: Search(spec, self.settings.batch) for spec in firsts}

    def _open(self) -> str:
        """Returns the study's name. The budget is no part of it, so a larger one carries the same search on."""
        bases = self.runner.identify([search.base for search in self._searches.values()])
        parts = {
            model: digest([base.identity.key, repr(search.space), self.settings.batch])
            for (model, search), base in zip(self._searches.items(), bases, strict=True)
        }
        self._storage = OptunaStorage(self.runner.store, self.settings.storage)
        self._studies = {model: f"tune-{parts[model][:8]}-{model}" for model, s in self._searches.items() if s.space}
        return self.name_for(parts.values())

    def _trials(self, model: str) -> list["FrozenTrial"]:
        return self._storage.trials(self._studies[model])[: self.settings.trials] if model in self._studies else []

    def _next_batch(self) -> list[Entry]:
        return [
            Entry(spec, {"role": "trial", "trial": number})
            for model, search in self._searches.items()
            for number, spec in search.next_batch(self._trials(model), self.settings.trials).items()
        ]

    def _earlier(self, name: str, spec: RunSpec, trial: "FrozenTrial") -> Result:
        """A trial of an earlier command, which may have tuned other models beside it and so had another name."""
        from mlflow.exceptions import MlflowException

        result = Result(_as_result(spec, trial), {"role": "trial", "trial": trial.user_attrs["cell"]})
        ((tag, value),) = member_tag(name, result.factors).items()
        # Optuna still has the trial if its run has been deleted.
        with suppress(MlflowException):
            self.runner.store.client.set_tag(str(result.run.run_id), tag, value)
        return result

    def _curve(self, run: "RunResult") -> list[float]:
        points = self.runner.store.client.get_metric_history(str(run.run_id), "epoch/val_score")
        return [value for _, value in sorted({point.step: point.value for point in points}.items())]

    def _best(self, model: str) -> "FrozenTrial | None":
        """Of equal trials the earliest wins."""
        complete = (trial for trial in self._trials(model) if trial.state.name == "COMPLETE")
        return max(complete, key=lambda trial: float(trial.value or 0), default=None)

    def _winner(self, model: str) -> RunSpec:
        search, best = self._searches[model], self._best(model)
        return search.spec_of(best) if best else search.base

    def _search_row(self, model: str) -> list[str]:
        trials, best = self._trials(model), self._best(model)
        counts = [len(trials), *(sum(trial.state.name == state for trial in trials) for state in ("PRUNED", "FAIL"))]
        if best is None:
            return [
                model,
                *map(str, counts),
                "n/a",
                "n/a",
                "n/a",
                "every trial failed" if trials else "nothing to search",
            ]
        settings = self._winner(model).variant.removeprefix(model).strip() or "the defaults"
        return [model, *map(str, counts), shown(trials[0].value), shown(best.value), str(best.number), settings]

    def _write_config(self) -> None:
        """`run --config` then stands for exactly the winners' runs on test."""
        request, seeds = self.request, self.request.seeds
        config = request.settings.model_dump(mode="json", exclude_none=True) | {
            "models": list(self._searches),
            "dataset": {"name": request.data.name, **request.data.changed_settings()},
            **({"data": str(request.source)} if isinstance(request.source, Path) else {}),
            "seeds": len(seeds),
            "first_seed": seeds[0] + 1,
        }
        for model in self._searches:
            if settings := self._winner(model).parsed_settings().model_dump(mode="json", exclude_defaults=True):
                config[model] = settings
        self._config.write_text(yaml.safe_dump(config, sort_keys=False))


def _as_result(spec: RunSpec, trial: "FrozenTrial") -> "RunResult":
    from benchmark.results import RunResult

    if trial.value is None:
        return RunResult(spec, "failed", trial.user_attrs["run"], error=trial.user_attrs["error"])
    pruned = {"pruned": 1.0} if trial.state.name == "PRUNED" else {}
    return RunResult(spec, "reused", trial.user_attrs["run"], {"val_score": trial.value, **pruned})
