from dataclasses import replace
from pathlib import Path

import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmark.checkpoint import Epoch, TrainingState
from benchmark.datasets.errors import UserError
from benchmark.execution import PrunedSchedule
from benchmark.models.model import Between
from benchmark.plugins import MODELS
from benchmark.results import RunResult
from benchmark.specs import DataSpec, RunSpec
from benchmark.studies.search import EPOCHS_BEFORE_PRUNING, Search, pruning_thresholds
from benchmark.study_records import is_ranked, read_studies

TUNE = "study tune --models tiny,persistence --epochs 7 --seeds 2 --jobs 1"
GCN = RunSpec(DataSpec("demo"), "gcn-gru")


def test_tuning_searches_on_validation_and_tests_the_winner_on_fresh_seeds(lab):
    short = lab.json(f"{TUNE} --trials 5 --no-test")
    assert not any(is_ranked(run) or "edge_ap" in run.data.metrics for run in lab.store.runs())
    plan = lab.json(f"{TUNE} --trials 8 --dry-run")
    assert [run["status"] for run in plan] == ["done"] * 5 + ["to do"] * 7

    study = lab.json(f"{TUNE} --trials 8")
    assert [run["run_id"] for run in study["runs"][:5]] == [run["run_id"] for run in short["runs"]]
    trials = lab.trials(*study["details"]["optuna"]["studies"])
    assert trials[0].params == {"learning_rate": 1e-3, "hidden": 4, "history": 2}
    assert len({tuple(trial.params.values()) for trial in trials}) == len(trials) == 8
    pruned = [lab.store.client.get_run(t.user_attrs["run"]).data for t in trials if t.state.name == "PRUNED"]
    assert pruned
    assert all(run.metrics["epochs_trained"] < 7 and run.tags["pruned"] for run in pruned)

    best = max(trials, key=lambda trial: trial.value)
    winners = [run for run in study["runs"] if run["factors"] == {"role": "winner"}]
    assert [(run["model"], run["seed"]) for run in winners] == [(m, s) for m in ("tiny", "persistence") for s in (1, 2)]
    tested = lab.store.client.get_run(winners[0]["run_id"])
    assert float(tested.data.params["model.learning_rate"]) == best.params["learning_rate"]
    assert is_ranked(tested)
    assert tested.data.tags["tuned"] == study["name"]
    assert [len(record.members) for record in read_studies(lab.store)] == [12]

    config = Path(study["details"]["config"])
    again = lab.json(f"run --config {config}")
    assert [(run["run_id"], run["status"]) for run in again] == [(run["run_id"], "reused") for run in winners]
    assert {run["status"] for run in lab.json(f"{TUNE} --trials 8 --dry-run")} == {"done"}


def test_a_failed_trial_counts_against_the_budget_and_is_not_repeated(lab):
    lab.trap("diverge", once=False, learning_rate=1e-3)
    tune = "study tune --models tiny --epochs 1 --trials 2 --no-test --set tiny.hidden=4"
    for _ in range(2):
        study = lab.json(tune)
    trials = lab.trials(*study["details"]["optuna"]["studies"])
    assert [trial.state.name for trial in trials] == ["FAIL", "COMPLETE"]
    assert "hidden" not in trials[1].params
    assert lab.statuses() == ["FAILED", "FINISHED"]


def test_a_bad_storage_is_named_without_its_password(lab):
    with pytest.raises(UserError, match="Cannot open Optuna") as error:
        lab.invoke(f"{TUNE} --storage nosuchsql://user:secret@127.0.0.1/optuna")
    assert "secret" not in str(error.value)


def searched(search, budget, at_once):
    """The trials of a search that is restarted after every `at_once` of them."""
    ended = []
    while batch := search.next_batch(ended, budget):
        for number, spec in list(batch.items())[:at_once]:
            result = RunResult(spec, "finished", "id", {"val_score": -abs(spec.parsed_settings().dropout - 0.3)})
            ended.append(search.ended_trial(number, result, []))
    return [trial.user_attrs["settings"] for trial in ended]


def test_restarts_and_a_larger_budget_change_no_suggestion():
    whole = searched(Search(GCN, batch=3), 11, at_once=99)
    assert searched(Search(GCN, batch=3), 11, at_once=1) == whole
    assert searched(Search(GCN, batch=3), 6, at_once=99) == whole[:6]
    assert searched(Search(replace(GCN, seed=1), batch=3), 4, at_once=99)[1:] != whole[1:4]


def test_a_small_space_is_tried_once_without_the_settings_that_the_model_refuses(monkeypatch):
    monkeypatch.setattr(MODELS.load("gcn-gru"), "search_space", {"hidden": Between(0, 3)})
    tried = searched(Search(GCN, batch=2), 20, at_once=99)
    assert sorted(settings["hidden"] for settings in tried) == [1, 2, 3, 64]


curves = st.lists(st.integers(0, 9).map(float), min_size=1, max_size=9)


@given(st.lists(curves, min_size=1, max_size=5), curves)
def test_pruning_is_that_of_optunas_median_pruner(earlier, scores):
    search = Search(GCN, batch=1)
    trials = [search.ended_trial(0, RunResult(GCN, "finished", "id", {"val_score": max(c)}), c) for c in earlier]
    pruner = optuna.pruners.MedianPruner(n_startup_trials=0, n_warmup_steps=EPOCHS_BEFORE_PRUNING)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    study.add_trials(trials)
    trial, state = study.ask(), TrainingState()
    schedule = PrunedSchedule(prune_below=pruning_thresholds(trials))
    for epoch, score in enumerate(scores, 1):
        trial.report(score, epoch)
        state.epochs.append(Epoch({"val_score": score}, 0))
        assert schedule.is_over(state) == trial.should_prune()
