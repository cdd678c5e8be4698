"""Section 4.7 of the paper."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from benchmark.plugins import MODELS
from benchmark.studies.figures import Runs, mean
from benchmark.studies.study import Entry, Findings, Result, Study, grouped
from benchmark.study_records import EFFICIENCY_METRICS, Table


class Efficiency(Study):
    """Measure each model's time per epoch, inference latency, peak memory and parameters."""

    defaults: ClassVar = {"seeds": 1, "epochs": 3}

    def entries(self) -> list[Entry]:
        return [Entry(replace(spec, efficiency=True, test=False, patience=None), {}) for spec in self.request.runs()]

    def findings(self, results: Sequence[Result]) -> Findings:
        models = grouped(results, lambda result: result.run.spec.variant)
        rows = [[model, *(_shown(runs, name) for name in EFFICIENCY_METRICS)] for model, runs in models.items()]
        hardware = self.runner.identify([results[0].run.spec])[0].identity.parameters["hardware"]
        conclusion = []
        for metric, work in (("seconds_per_epoch", "An epoch"), ("inference_ms", "Inference")):
            costs = {
                model: cost
                for model, runs in models.items()
                if (cost := mean(runs, metric)) and not MODELS.load(runs[0].spec.model).floor
            }
            if len(costs) > 1:
                fastest, *_, slowest = sorted(costs, key=costs.__getitem__)
                times = f"{costs[slowest] / costs[fastest]:.1f} times as long"
                conclusion.append(f"{work} is fastest with {fastest} and takes {times} with {slowest}, floors aside.")
        conclusion.append("Times hold for this machine under its load at that moment. --force measures them again.")
        table = Table(f"One sample a step, on {hardware}", ["model", *EFFICIENCY_METRICS.values()], rows)
        return Findings([table], conclusion, {"hardware": hardware})


def _shown(runs: Runs, metric: str) -> str:
    if (value := mean(runs, metric)) is None:
        return "failed" if runs[0].error else "n/a"
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
