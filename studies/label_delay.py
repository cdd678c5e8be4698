"""The paper assumes that a defender knows of every attack by the next window. This study does not."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from benchmark.config import RunSettings
from benchmark.datasets.errors import UserError
from benchmark.specs import LabelDelay
from benchmark.studies.figures import AP, episodes, mean, metric_table, shown, thin_evidence, values
from benchmark.studies.study import Entry, Findings, Result, Study, grouped


class DelayedLabels(Study):
    """Measure how each model's score falls when past attack labels arrive late, or never."""

    class Settings(Study.Settings):
        delays: str = Field("1,6,48,never", description="Delays in windows, to run beside no delay.")

    def entries(self) -> list[Entry]:
        if "label_delay" in self.given:
            raise UserError("This study varies label_delay. Choose its values with --delays, as in --delays 1,6,never.")
        delays, specs = self._delays(), self.request.runs()
        dataset = self.runner.dataset(specs[0].data)
        if not dataset.rules.label_features:
            raise UserError(f"Under this protocol, {dataset.name} gives models no past labels, so none can be late.")
        return [Entry(replace(spec, label_delay=delay), {"label_delay": delay}) for spec in specs for delay in delays]

    def findings(self, results: Sequence[Result]) -> Findings:
        rows = grouped(results, lambda result: (result.run.spec.variant, result.factors["label_delay"]))
        metrics = AP | {"edge_coverage": "edge coverage", "edge_covered_ap": "edge AP on covered"}
        last, conclusion = self._delays()[-1], []
        late = "never arrive" if last == "never" else f"arrive {last} windows late"
        for model in dict.fromkeys(model for model, _ in rows):
            changes = [
                f"from {shown(mean(rows[model, 0], metric))} to {shown(mean(rows[model, last], metric))} in {heading}"
                for metric, heading in AP.items()
                if values(rows[model, 0], metric)
            ]
            conclusion += [f"If labels {late}, {model} goes {' and '.join(changes)}."] if changes else []
        by_delay = grouped(results, lambda result: result.factors["label_delay"])
        at_once, at_last = (mean(by_delay[delay], "edge_coverage") for delay in (0, last))
        if at_once is not None and at_last is not None and at_last < at_once:
            conclusion.append(
                f"The delay also shrinks the candidates, from {at_once:.0%} of the positive edges to {at_last:.0%}. "
                "AP on covered positives leaves out those that no model could have found."
            )
        conclusion += thin_evidence(episodes([self.runner.dataset(results[0].run.spec.data)], "test"), "test")
        return Findings([metric_table("On test", ["model", "delay"], rows, metrics)], conclusion)

    def _delays(self) -> list[LabelDelay]:
        words = (word.strip().lower() for word in self.settings.delays.split(",") if word.strip())
        delays = {0, *(RunSettings.parse({"label_delay": word}).label_delay for word in words)}
        return sorted(delays, key=lambda delay: float("inf") if delay == "never" else delay)
