"""Section 4.3 of the paper."""

import sys
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any, ClassVar

from benchmark.datasets.errors import UserError
from benchmark.plugins import MODELS
from benchmark.specs import RunSpec
from benchmark.studies.figures import AP, TEST_METRICS, Runs, episodes, mean, metric_table, shown, thin_evidence, values
from benchmark.studies.study import Entry, Findings, Result, Study, grouped, with_settings

FULL = "full"
SIGNIFICANCE = 0.05


class Ablation(Study):
    """Run a model's variants, each without one of its parts, beside the full model."""

    defaults: ClassVar = {"models": ("ac-ode",)}

    def entries(self) -> list[Entry]:
        specs = self.request.runs()
        for spec in specs:
            if not ablations_of(spec.model):
                raise UserError(f"The model {spec.model} has no variants: its module lacks `ABLATIONS`. Try ac-ode.")
        variants = (
            Entry(with_settings(spec, changes), {"variant": variant})
            for spec in specs
            for variant, changes in {FULL: {}, **ablations_of(spec.model)}.items()
        )
        return [entry for entry in variants if self._has_a_task(entry.spec)]

    def findings(self, results: Sequence[Result]) -> Findings:
        findings = Findings([], [])
        for model in dict.fromkeys(result.run.spec.model for result in results):
            variants = grouped((r for r in results if r.run.spec.model == model), lambda r: str(r.factors["variant"]))
            rows = {(variant,): runs for variant, runs in variants.items()}
            findings.tables.append(metric_table(f"{model} on test", ["variant"], rows, TEST_METRICS))
            full = variants.pop(FULL)
            findings.conclusion.extend(_against_full(model, full, variants, name) for name in AP if values(full, name))
        dataset = self.runner.dataset(results[0].run.spec.data)
        findings.conclusion.extend(thin_evidence(episodes([dataset], "test"), "test"))
        return findings

    def _has_a_task(self, spec: RunSpec) -> bool:
        """OpTC has no host task for `node-only` to learn."""
        settings = spec.parsed_settings()
        return any(getattr(settings, f"{task}_weight", 1) for task in self.runner.dataset(spec.data).rules.tasks)


def ablations_of(model: str) -> dict[str, dict[str, Any]]:
    """The names of a model's variants, with the settings that make them."""
    return dict(getattr(sys.modules[MODELS.load(model).__module__], "ABLATIONS", {}))


def _against_full(model: str, full: Runs, variants: dict[str, Any], metric: str) -> str:
    score = mean(full, metric) or 0
    gaps = {name: value - score for name, runs in variants.items() if (value := mean(runs, metric)) is not None}
    lower = sum(gap < 0 for gap in gaps.values())
    text = f"The full {model} has {AP[metric]} {shown(score)}, and {lower} of {len(gaps)} variants score lower."
    if len(values(full, metric)) < 2:
        return f"{text} One seed cannot tell that from noise."
    level = SIGNIFICANCE / max(len(gaps), 1)
    clear = [name for name in gaps if _p_value(values(full, metric), values(variants[name], metric)) < level]
    listed = ", ".join(f"{name} ({gaps[name]:+.3f})" for name in clear)
    return f"{text} Beyond the noise between seeds: {listed or 'none'}."


def _p_value(first: list[float], second: list[float]) -> float:
    """Of Welch's test."""
    from scipy.stats import ttest_ind_from_stats

    if len(second) < 2:
        return 1
    summaries = (figure for sample in (first, second) for figure in (fmean(sample), stdev(sample), len(sample)))
    return float(ttest_ind_from_stats(*summaries, equal_var=False).pvalue)
