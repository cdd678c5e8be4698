import json
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from benchmark import efficiency, planning
from benchmark.datasets.errors import UserError
from benchmark.datasets.simulation.simulate import simulate
from benchmark.planning import Layout, choose_layout
from benchmark.saved_model import SavedModel
from benchmark.studies.study import STUDIES
from benchmark.study_records import EFFICIENCY_METRICS, is_ranked, read_studies
from tests.studies.support import STEPS_PER_EPOCH, invoke, write_log

CPU = torch.device("cpu")
QUICK = "--seeds 1 --epochs 1 --jobs 1"


def test_sensitivity_varies_one_setting_at_a_time_and_chooses_on_validation(lab):
    command = "study sensitivity --models tiny --vary history=1,12 --vary hidden=8 --seeds 2 --epochs 1"
    (ordinary,) = lab.json(f"run --models tiny {QUICK}")
    study = lab.json(command)
    cells = Counter(tuple(run["factors"].values()) for run in study["runs"])
    assert cells == {(1, 4): 2, (2, 4): 2, (12, 4): 2, (2, 8): 2}
    assert [run["run_id"] for run in study["runs"] if run["status"] == "reused"] == [ordinary["run_id"]]

    def validation(cell):
        return np.mean([run["metrics"]["val_score"] for run in study["runs"] if tuple(run["factors"].values()) == cell])

    assert tuple(study["details"]["best"]["tiny"].values()) == max(cells, key=validation)
    assert any("rests on 1 attack episode" in sentence for sentence in study["conclusion"])
    store = lab.store
    filed = store.client.search_runs([store.experiment("table · strict")], f"tags.`study.{study['name']}` != ''")
    assert len(filed) == 8
    assert len({run.data.params["candidate_fingerprint"] for run in filed}) == 1

    assert "validation score" in lab.invoke(command).stdout
    trials = lab.trials(*study["details"]["optuna"]["studies"])
    assert len(trials) == 4
    assert {tuple(t.params.values()): t.value for t in trials} == pytest.approx({c: validation(c) for c in cells})
    (record,) = read_studies(store)
    assert [member.run_id for member in record.members] == [run["run_id"] for run in study["runs"]]
    assert Counter(run["status"] for run in lab.json(f"{command} --full --dry-run")) == {"done": 8, "to do": 4}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sensitivity --vary histroy=1", "Did you mean 'ac-ode.history'"),
        ("sensitivity --vary history", "--vary takes"),
        ("sensitivity --vary history=0", "Bad setting"),
        ("ablation --models gcn-gru", "no variants"),
        ("label-delay --delays soon", "Bad setting"),
        ("label-delay --set label_delay=3", "--delays"),
        ("tune --trials 0", "Bad setting"),
        ("tune --out no/such/folder.yaml", "--out"),
        ("paper --protocol strict", "under --protocol paper"),
        ("ablations", "Did you mean 'ablation'"),
    ],
)
def test_a_wrong_request_is_told_before_any_run(lab, command, message):
    with pytest.raises(UserError, match=message):
        lab.invoke(f"study {command}")
    assert lab.statuses() == []


def test_ablation_runs_the_seven_variants_beside_the_full_model(lab):
    study = lab.json(f"study ablation {QUICK} --set model.hidden=8")
    runs = {run["factors"]["variant"]: run["metrics"] for run in study["runs"]}
    assert [row[0] for row in study["tables"][0]["rows"]] == list(runs)
    assert len({metrics["train_loss"] for metrics in runs.values()}) == 8
    assert runs["node-only"]["edge_ap"] is runs["edge-only"]["node_ap"] is None
    assert runs["discrete-gnn"]["parameters"] == runs["full"]["parameters"]
    lower = sum((metrics["edge_ap"] or 1) < runs["full"]["edge_ap"] for metrics in runs.values())
    assert f"{lower} of 6 variants score lower. One seed" in study["conclusion"][1]


def test_a_study_with_a_failed_run_shows_the_rest(lab):
    lab.trap("diverge", once=False, history=1)
    study = lab.json("study ablation --models tiny --seeds 2 --epochs 1", exit_code=1)
    assert [row[:2] for row in study["tables"][0]["rows"]] == [["full", "2"], ["no-history", "0"], ["node-only", "2"]]
    assert "2 of 6 runs failed and are left out." in study["conclusion"]


def test_late_labels_lower_the_score_and_the_coverage(lab):
    wide = write_log(lab.folder / "wide.csv", hosts=2000)
    log = pd.read_csv(wide)
    # Each attack has a new victim, which is a candidate only for an attacker that is known.
    log.loc[log.label == 1, "destination"] = log.source[log.label == 0].unique()[: log.label.sum()]
    log.to_csv(wide, index=False)
    study = lab.json(f"study label-delay --models persistence --seeds 1 --data {wide}")
    runs = {run["factors"]["label_delay"]: run["metrics"] for run in study["runs"]}
    assert list(runs) == [0, 1, 6, 48, "never"]
    assert runs[0]["node_ap"] > 10 * runs["never"]["node_ap"]
    assert runs["never"]["node_ap"] == pytest.approx(runs["never"]["node_chance_ap"])
    assert [metrics["edge_coverage"] for metrics in runs.values()] == [1, 1, 1, 0, 0]
    assert any("from 100% of the positive edges to 0%" in sentence for sentence in study["conclusion"])
    assert study["tables"][0]["header"][-2:] == ["edge coverage", "edge AP on covered"]


def test_efficiency_is_logged_and_never_ranked(lab):
    study = lab.json("study efficiency --models tiny,persistence")
    assert lab.steps == (1 + 3) * STEPS_PER_EPOCH + 2
    stored = lab.store.client.get_run(study["runs"][0]["run_id"])
    assert all(stored.data.metrics[name] > 0 for name in EFFICIENCY_METRICS)
    assert not is_ranked(stored)
    (trained,) = lab.json(f"run --models tiny {QUICK}")
    weights = SavedModel.load(lab.store.download(trained["run_id"], "model", lab.folder)).model.weights()
    assert stored.data.metrics["parameters"] == sum(tensor.numel() for tensor in weights.values())


def test_peak_memory_counts_what_is_held_at_once():
    def work():
        for _ in range(3):
            torch.ones(8 << 20, dtype=torch.uint8)
        np.ones(2 << 20, np.uint8)

    assert efficiency._peak_megabytes(CPU, work) == pytest.approx(10, abs=0.1)


def test_the_paper_runs_on_what_is_present_and_lists_the_rest(lab):
    simulate("cicids2017", lab.folder / "data" / "CICIDS2017", {"events": 4000, "hosts": 8})
    paper = ["study", "paper", "--workspace", lab.workspace]
    with pytest.raises(UserError, match="None of the paper's data sets"):
        invoke(*paper)

    paper += ["--data", lab.folder / "data", "--json"]
    dry = invoke(*paper, "--models", "ac-ode,gcn-gru", "--dry-run")
    plan = json.loads(dry.stdout)
    # On each of two scenarios: two models, seven ablations, and the six cells of L and K that are no ablation.
    assert Counter(run["purpose"] for run in plan) == {"benchmark": 2 * 15 * 10, "cross-scenario": 20, "efficiency": 2}
    assert {run["protocol"] for run in plan} == {"paper"}
    assert "Not present: lanl" in dry.stderr

    study = json.loads(invoke(*paper, "--models", "persistence", "--seeds", 1).stdout)
    assert list(study["details"]["missing"]) == ["optc", "lanl"]
    assert [part["kind"] for part in study["studies"]] == ["comparison", "comparison", "cross-scenario", "efficiency"]
    assert "simulated" in study["studies"][0]["title"]


def test_an_installed_study_gets_its_command_and_options(lab, monkeypatch):
    (lab.folder / "lucky.py").write_text(
        "from benchmark.studies.study import Entry, Findings, Study\n"
        "class Lucky(Study):\n"
        "    class Settings(Study.Settings):\n"
        "        lucky_number: int = 1\n"
        "    def entries(self): return [Entry(spec, {}) for spec in self.request.runs()]\n"
        "    def findings(self, results): return Findings([], [f'{len(results) * self.settings.lucky_number}'])\n"
    )
    (info := lab.folder / "lucky-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lucky\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[benchmark.studies]\nlucky = lucky:Lucky\nbroken = lucky:Absent\n")
    monkeypatch.syspath_prepend(lab.folder)
    monkeypatch.setitem(vars(STUDIES), "_installed", type(STUDIES)._installed.func(STUDIES))
    assert lab.json("study lucky --lucky-number 7 --models random --seeds 2")["conclusion"][0] == "14"
    listing = invoke("study", "--help")
    assert "lucky" in listing.stdout
    assert "'broken'" in listing.stderr


def test_the_list_of_studies_needs_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "benchmark", "study", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "cross-scenario" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "mlflow", "optuna", "numpy", "polars"}


@pytest.mark.parametrize(
    ("runs", "seconds", "edges", "jobs", "gpus", "free", "layout"),
    [
        (3, 1, 100, None, 0, 99, Layout(0, 1)),
        (3, 1, 100, 2, 0, 99, Layout(2, 1)),
        (50, 9, 100, None, 0, 99, Layout(8, 1)),
        (50, 9, 100, 1, 0, 99, Layout(0, 1)),
        (50, 9, 100, 64, 0, 99, Layout(8, 1)),
        (50, 9, 100, 8, 0, 3, Layout(3, 1)),
        (50, 999, 40_000, None, 0, 99, Layout(1, 8)),
        (50, 999, 40_000, 1, 0, 99, Layout(0, 8)),
        (50, 999, 40_000, 4, 0, 99, Layout(4, 2)),
        (50, 999, 40_000, None, 2, 99, Layout(2, 4)),
    ],
)
def test_jobs_fit_eight_cores_and_the_free_memory(monkeypatch, runs, seconds, edges, jobs, gpus, free, layout):
    monkeypatch.setattr(planning.joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(planning.psutil, "virtual_memory", lambda: SimpleNamespace(available=free))
    run = SimpleNamespace(spec=SimpleNamespace(efficiency=False), seconds=seconds, edges=edges, memory=1)
    assert choose_layout([run] * runs, jobs, [torch.device("cuda", i) for i in range(gpus)] or [CPU]) == layout
