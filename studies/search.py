"""One model's search. Each suggestion follows from the trials of earlier batches alone.

So a restart suggests again exactly what was under way, and the number of workers changes nothing.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, count
from statistics import median
from typing import TYPE_CHECKING, Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from benchmark.datasets.errors import UserError
from benchmark.models.model import Between
from benchmark.plugins import MODELS
from benchmark.specs import RunSpec
from benchmark.studies.study import with_settings

if TYPE_CHECKING:
    from benchmark.results import RunResult

STARTUP_TRIALS = 4
"""The defaults and random settings. They form the first batch, and are never pruned."""
EPOCHS_BEFORE_PRUNING = 5
DRAWS_FOR_A_NEW_SETTING = 200


class Search:
    def __init__(self, base: RunSpec, batch: int) -> None:
        """A setting that the user gave stays fixed."""
        self.base, self._batch = replace(base, test=False), batch
        model = MODELS.load(base.model)
        if strangers := model.search_space.keys() - model.Settings.model_fields.keys():
            raise UserError(f"The search space of {base.model} has {min(strangers)!r}, which is none of its settings.")
        self.space = {name: _distribution(of) for name, of in model.search_space.items() if name not in base.settings}

    def next_batch(self, ended: Sequence[FrozenTrial], budget: int) -> dict[int, RunSpec]:
        """By trial number. Empty when the budget is spent or every setting has been tried."""
        if not self.space or len(ended) >= budget:
            return {}
        start = 0 if len(ended) < STARTUP_TRIALS else len(ended) - (len(ended) - STARTUP_TRIALS) % self._batch
        known, specs = list(ended[:start]), {}
        base = replace(self.base, prune_below=pruning_thresholds(known))
        for number in range(start, min(start + self._batch if start else STARTUP_TRIALS, budget)):
            values = self._suggest(known) if number else {}
            if values is None:
                break
            specs[number] = with_settings(base, values)
            known.append(self._trial(specs[number], state=TrialState.RUNNING))
        return {number: spec for number, spec in specs.items() if number >= len(ended)}

    def ended_trial(self, number: int, result: "RunResult", curve: Sequence[float]) -> FrozenTrial:
        """`curve` is the validation score of each epoch. Optuna gets the best so far."""
        state = TrialState.PRUNED if "pruned" in result.metrics else TrialState.COMPLETE
        trial = self._trial(
            result.spec,
            state=state if "val_score" in result.metrics else TrialState.FAIL,
            value=result.metrics.get("val_score"),
            intermediate_values=dict(enumerate(accumulate(curve, max), 1)),
        )
        trial.user_attrs |= {"cell": number, "run": result.run_id, "error": result.error}
        return trial

    def spec_of(self, trial: FrozenTrial) -> RunSpec:
        return with_settings(self.base, trial.user_attrs["settings"])

    def _suggest(self, known: Sequence[FrozenTrial]) -> dict[str, Any] | None:
        """TPE's choice or, if that was tried already or the model refuses it, a random one."""
        tried = [trial.user_attrs["settings"] for trial in known]
        for draw in range(DRAWS_FOR_A_NEW_SETTING):
            seed = hash((self.base.seed, len(known), draw)) % (1 << 32)
            if draw:
                study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
            else:
                sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=STARTUP_TRIALS, constant_liar=True)
                study = optuna.create_study(direction="maximize", sampler=sampler)
                study.add_trials(known)
            values = study.ask(self.space).params
            try:
                if self._values(with_settings(self.base, values)) not in tried:
                    return values
            except UserError:
                continue
        return None

    def _values(self, spec: RunSpec) -> dict[str, Any]:
        return spec.parsed_settings().model_dump(mode="json", include=set(self.space))

    def _trial(self, spec: RunSpec, **outcome: Any) -> FrozenTrial:
        """A default may lie outside the search space, where Optuna has no place for it."""
        values = self._values(spec)
        inside = {name: value for name, value in values.items() if _contains(self.space[name], value)}
        distributions = {name: self.space[name] for name in inside}
        return create_trial(params=inside, distributions=distributions, user_attrs={"settings": values}, **outcome)


def pruning_thresholds(trials: Sequence[FrozenTrial]) -> tuple[float, ...]:
    """The rule of Optuna's `MedianPruner` as numbers, so that a worker needs neither Optuna nor its storage."""
    curves = [trial.intermediate_values for trial in trials if trial.state == TrialState.COMPLETE]
    thresholds = []
    for epoch in count(1):
        if not (scores := [curve[epoch] for curve in curves if epoch in curve]):
            break
        thresholds.append(median(scores) if epoch >= EPOCHS_BEFORE_PRUNING else float("-inf"))
    return tuple(thresholds)


def _distribution(of: Between | Sequence[Any]) -> BaseDistribution:
    if not isinstance(of, Between):
        return CategoricalDistribution(of)
    if isinstance(of.low, int) and isinstance(of.high, int):
        return IntDistribution(of.low, of.high, of.log)
    return FloatDistribution(of.low, of.high, of.log)


def _contains(distribution: Any, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    return value is not None and bool(distribution.low <= value <= distribution.high)
