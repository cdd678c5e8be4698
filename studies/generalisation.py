"""Section 4.6 of the paper: hosts and scenarios that training never saw."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from benchmark.config import gather
from benchmark.datasets.errors import UserError
from benchmark.plugins import DATASETS
from benchmark.specs import DataSpec
from benchmark.studies.ablation import ablations_of
from benchmark.studies.figures import TEST_METRICS, episodes, highest, mean, metric_table, thin_evidence
from benchmark.studies.sensitivity import SCENARIOS
from benchmark.studies.study import Entry, Findings, Result, Study, grouped, with_settings
from benchmark.study_records import Table

COMPARED = ("ac-ode", "gcn-gru", "graph-ode", "persistence")
"""The paper's models and the simplest floor. AC-ODE also runs without its attack context."""
ABLATION = "no-attack-context"


class CrossHost(Study):
    """Hide a fifth of the hosts in training and test on them alone, for each of five masks."""

    defaults: ClassVar = {"models": COMPARED, "dataset": "lanl"}

    def entries(self) -> list[Entry]:
        from benchmark.transfer import MASKS

        compared = _compared(self)
        if (hosts := self.runner.dataset(compared[0].spec.data).roster.hosts) < MASKS:
            raise UserError(f"The log has {hosts} hosts. Hiding a fifth of them needs at least {MASKS}.")
        return [
            Entry(replace(spec, hidden_mask=mask), factors | {"mask": mask})
            for mask in range(MASKS)
            for spec, factors in compared
        ]

    def findings(self, results: Sequence[Result]) -> Findings:
        from benchmark.splits import describe_split, split_targets
        from benchmark.transfer import hidden_nodes

        dataset = self.runner.dataset(results[0].run.spec.data)
        targets, masks, conclusion = split_targets(dataset), [], []
        for mask, runs in grouped(results, lambda result: int(result.factors["mask"])).items():
            hidden = hidden_nodes(dataset.roster, mask)
            touched = hidden[dataset.attacks.source] | hidden[dataset.attacks.destination]
            lost = touched[dataset.attacks.window <= targets["train"][-1]]
            test_episodes = describe_split(replace(dataset, attacks=dataset.attacks[touched]), targets["test"])[
                "episodes"
            ]
            positives = [f"{mean(runs, f'{task}_positives') or 0:.0f}" for task in ("node", "edge")]
            share = f"{lost.mean():.0%}" if len(lost) else "n/a"
            masks.append([str(mask), str(hidden[: dataset.roster.hosts].sum()), share, *positives, str(test_episodes)])
            own = (result for result in results if result.factors["mask"] == mask)
            sentences = highest(grouped(own, _variant)) + thin_evidence(test_episodes, "test")
            conclusion.append(" ".join([f"Mask {mask}.", *sentences]))
        rows = grouped(results, lambda result: (result.factors["mask"], _variant(result)))
        header = ["mask", "hosts", "training attacks hidden", "positive hosts", "positive edges", "episodes"]
        tables = [
            metric_table("Hidden hosts, and edges that touch one, on test", ["mask", "model"], rows, TEST_METRICS),
            Table("What each mask hides and tests", header, masks),
        ]
        return Findings(tables, [*conclusion, "Masks differ in the attacks that they hold, so they are not averaged."])


class CrossScenario(Study):
    """Train and validate 80/20 on one data set (--dataset), and test on the whole of another (--target)."""

    class Settings(Study.Settings):
        target: str | None = Field(None, description="The data set to test on. Default for Wednesday: Friday-PortScan.")
        target_data: Path | None = Field(None, description="The target's log. Default: that of --data.")
        target_set: tuple[str, ...] = Field(
            (), description="A setting for the target alone, as in dataset.start=86400."
        )

    defaults: ClassVar = {"models": COMPARED, "dataset": SCENARIOS[0]}

    def entries(self) -> list[Entry]:
        source, target = self._source_and_target
        return [
            Entry(replace(spec, data=target, trained_on=source), factors | {"source": source.name})
            for spec, factors in _compared(self)
        ]

    def findings(self, results: Sequence[Result]) -> Findings:
        target, source = self.runner.data.of(results[0].run.spec)
        assert source
        rows = grouped(results, lambda result: (_variant(result),))
        table = metric_table(f"Trained on {source.name}, tested on all of {target.name}", ["model"], rows, TEST_METRICS)
        return Findings(
            [table], highest(grouped(results, _variant)) + thin_evidence(episodes([target], "test"), "test")
        )

    @cached_property
    def _source_and_target(self) -> tuple[DataSpec, DataSpec]:
        source, settings = self.request.data, self.settings
        name = settings.target or (SCENARIOS[1] if source.name == SCENARIOS[0] else source.name)
        if name == source.name and not (settings.target_data or settings.target_set):
            raise UserError("Name what to test on, with --target NAME, --target-data PATH or --target-set KEY=VALUE.")
        own = gather(None, [f"dataset.{text.removeprefix('dataset.')}" for text in settings.target_set]).sections
        # The source's period is its own. Its other settings say how to read the format.
        fields = DATASETS.load(name).Settings.model_fields.keys() - {"start", "end"}
        values = {key: value for key, value in source.settings.items() if key in fields} | dict(own.get("dataset", {}))
        data = settings.target_data.expanduser().absolute() if settings.target_data else source.data
        return source, DataSpec(name, data, values, source.protocol)


def _compared(study: Study) -> list[Entry]:
    entries = []
    for spec in study.request.runs():
        entries.append(Entry(spec, {"variant": spec.model}))
        if spec.model == "ac-ode" and "models" not in study.given:
            ablated = with_settings(spec, ablations_of(spec.model)[ABLATION])
            entries.append(Entry(ablated, {"variant": f"{spec.model} {ABLATION}"}))
    return entries


def _variant(result: Result) -> str:
    return str(result.factors["variant"])
