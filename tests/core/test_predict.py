"""`benchmark predict`, and the same through the API and MLflow."""

import csv
import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch

import benchmark
from benchmark.datasets.errors import UserError
from benchmark.datasets.simulation.simulate import simulate
from benchmark.execution import make_model
from benchmark.prediction import predict_with
from benchmark.problem import Problem
from benchmark.runner import Runner
from benchmark.saved_model import SavedModel
from benchmark.score_sheet import ScoreSheet
from benchmark.specs import DataSpec, RunSpec
from benchmark.store import Store
from tests.core.support import BUILT_IN, START, command, event_table

EVENTS = event_table(seed=2).assign(edge_type=np.tile(["ssh", "web"], 500), port=np.tile([22, 443], 500))
# Its later hosts and its third edge type come only in the last windows, so a cut log has other ids for everything.
EVENTS.loc[990:, ["source", "edge_type"]] = "A-late", "dns"
CUT = EVENTS[EVENTS.time < START + 35 * 300]


@pytest.fixture(scope="module")
def runs(workspace):
    dataset = benchmark.load_dataset("table", EVENTS, workspace=workspace, label="label", benign="benign")
    ids = benchmark.run("all", dataset, seeds=1, epochs=1, jobs=1).set_index("model").run_id.to_dict()
    return ids | {"blind": benchmark.run("gcn-gru", dataset, seeds=1, epochs=1, label_delay="never").run_id[0]}


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "random"])
def test_a_log_cut_before_a_test_window_gives_the_stored_scores(name, runs, workspace, tmp_path):
    sheet = ScoreSheet.load(Store(workspace).download(runs[name], "scores.npz", tmp_path))
    prediction = benchmark.predict(runs[name], CUT, top=None, workspace=workspace)
    ranking = prediction.ranking.fillna({"destination": prediction.ranking.host})
    assert prediction.start == START + 35 * 300
    for task, kind in (("node", "host"), ("edge", "link")):
        top = sheet.top[task]
        stored = pd.Series(top.score, [sheet.names[top.source], sheet.names[top.destination]])
        stored = stored[sheet.clock[top.window] * 300 == prediction.start]
        stored = stored[["A-late" not in pair for pair in stored.index]]
        predicted = ranking[ranking.kind == kind].set_index(["host", "destination"]).score
        assert len(stored) >= 15
        assert predicted[stored.index].to_numpy() == pytest.approx(stored.to_numpy(), abs=1e-4)


def test_the_evidence_is_what_the_log_holds(runs, workspace):
    host, link = benchmark.predict(runs["persistence"], CUT, top=1, workspace=workspace).ranking.itertuples()
    age = 35 - (CUT.time - START) // 300
    for row, involved in (
        (host, (CUT.source == host.host) | (CUT.destination == host.host)),
        (link, (CUT.source == link.host) & ((CUT.destination == link.destination) | service_is(link.destination))),
    ):
        attacks = involved & (CUT.label == "attack")
        assert (row.events_last_window, row.events_lately) == (
            (involved & (age == 1)).sum(),
            (involved & (age <= 6)).sum(),
        )
        assert (row.known_attacks, row.windows_since_attack) == (attacks.sum(), age[attacks].min())


def service_is(name):
    return CUT.port == (22 if "ssh" in name else 443 if "https" in name else -1)


def test_labels_are_needed_only_by_a_model_trained_on_them(runs, workspace):
    unlabelled = CUT.drop(columns="label")
    with pytest.raises(UserError, match="label_delay"):
        benchmark.predict(runs["gcn-gru"], unlabelled, workspace=workspace)
    with_labels, without = (
        benchmark.predict(runs["blind"], log, workspace=workspace).ranking for log in (CUT, unlabelled)
    )
    assert len(without) == 20
    pd.testing.assert_frame_equal(with_labels, without)


def test_new_hosts_keep_their_names_and_stay_text(runs, workspace, tmp_path):
    names = {"H001": "=HYPERLINK(1)", "H002": "[bold]x[/bold]"}
    event_table(seed=9, hosts=4).replace(names).assign(edge_type="ftp", port=21).to_csv(
        tmp_path / "new.csv", index=False
    )
    line = "predict", "--run", runs["ac-ode"][:8], "--data", tmp_path / "new.csv", "--workspace", workspace
    as_json, as_csv, as_table = (command(*line, *extra) for extra in (["--json"], ["--csv"], []))
    assert {row["host"] for row in json.loads(as_json.stdout)["hosts"]} == {"H000", "H003", *names.values()}
    assert "never saw them: ftp" in as_json.stderr
    assert "'=HYPERLINK(1)" in {row["host"] for row in csv.DictReader(io.StringIO(as_csv.stdout))}
    assert "[bold]x[/bold]" in as_table.stdout


def test_a_missing_input_is_named(runs, workspace):
    with pytest.raises(UserError, match="bytes"):
        benchmark.predict(runs["ac-ode"], CUT.drop(columns="bytes"), workspace=workspace)


def test_a_wrong_run_gets_some_that_exist(runs, workspace):
    with pytest.raises(UserError, match=r"Unknown run 'zzzz'.* seed 0"):
        benchmark.predict("zzzz", CUT, workspace=workspace)


@pytest.mark.parametrize("name", ["ac-ode", "gbdt"])
def test_mlflow_loads_the_model_without_unpickling(name, runs, workspace, monkeypatch):
    import mlflow

    expected = benchmark.predict(runs[name], CUT, top=None, workspace=workspace).ranking
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Store(workspace).uri)
    for module, function in ((pickle, "load"), (pickle, "loads"), (pickle, "Unpickler"), (torch, "load")):
        monkeypatch.delattr(module, function)
    model = mlflow.pyfunc.load_model(f"runs:/{runs[name]}/model")
    monkeypatch.undo()
    pd.testing.assert_frame_equal(model.predict(CUT), expected)


def untrained(dataset, data, workspace, label_delay=0, **settings):
    spec = DataSpec(dataset, data, settings)
    problem = Problem(spec.open(workspace), label_delay)
    model = make_model(RunSpec(spec, "gcn-gru"), problem)
    return SavedModel("gcn-gru", model, problem.scaler, label_delay, dataset, spec.changed_settings())


def assert_same(first, second):
    assert first.start == second.start
    pd.testing.assert_frame_equal(first.ranking, second.ranking)


def test_a_scenario_forecasts_the_end_of_any_capture(workspace, tmp_path):
    files = simulate("cicids2017", tmp_path, {"events": 3000})
    saved = untrained("cicids2017-portscan", tmp_path, workspace)
    tuesday, scans = (next(file for file in files if word in file.name) for word in ("Tuesday", "PortScan"))
    ends = [pd.Timestamp(predict_with(saved, log, workspace).start, unit="s") for log in (tuesday, tmp_path)]
    assert list(map(str, ends)) == ["2017-07-04 20:00:00", "2017-07-07 20:00:00"]
    cut = {"end": "2017-07-07T18:15"}
    assert_same(*(predict_with(saved, log, workspace, None, cut) for log in (tmp_path, scans)))


def test_a_later_log_need_not_hold_every_benign_label(workspace):
    events = event_table()
    events.loc[:20, "label"] = "ok"
    saved, later = untrained("table", events, workspace, benign="benign,ok"), events[100:]
    assert_same(predict_with(saved, later, workspace), predict_with(saved, later, workspace, 10, {"benign": "benign"}))
    with pytest.raises(UserError, match="no row has the label 'okay'"):
        predict_with(saved, later, workspace, 10, {"benign": "benign,okay"})


@pytest.mark.parametrize("label_delay", [0, "never"])
def test_the_label_file_in_a_folder_is_not_read_as_traffic(label_delay, workspace, tmp_path):
    events = event_table().drop_duplicates(["time", "source", "destination"])
    events.drop(columns="label").to_csv(tmp_path / "log.csv", index=False)
    events.loc[events.label == "attack", ["time", "source", "destination"]].to_csv(tmp_path / "bad.csv", index=False)
    saved = untrained("table", tmp_path, workspace, label_delay, labels="bad.csv")
    assert_same(predict_with(saved, tmp_path, workspace), predict_with(saved, events, workspace))


def test_edge_types_are_read_as_in_training(workspace):
    plain = event_table()
    typed, saved = plain.assign(edge_type="ssh"), untrained("table", plain, workspace)
    assert_same(predict_with(saved, typed, workspace), predict_with(saved, plain, workspace))
    with pytest.raises(UserError, match=r"lacks inputs.*edge types"):
        predict_with(untrained("table", typed, workspace), plain, workspace)


def test_a_tuning_trial_has_no_model(workspace):
    (trial,) = Runner(workspace, jobs=1).run([RunSpec(DataSpec("table", CUT), "persistence", test=False)])
    with pytest.raises(UserError, match="tuning"):
        benchmark.predict(trial.run_id, CUT, workspace=workspace)
