from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from benchmark.datasets.errors import UserError
from benchmark.saved_model import SavedModel
from benchmark.score_sheet import ScoreSheet
from benchmark.study_records import is_ranked
from benchmark.toy import toy_dataset
from benchmark.transfer import MASKS, cross_host, hidden_nodes, without_nodes
from tests.studies.support import WINDOW, write_log

CPU = torch.device("cpu")


def named_edges(dataset, rows):
    return [
        (dataset.roster.names[a], dataset.roster.names[b]) for a, b in zip(rows.source, rows.destination, strict=True)
    ]


def artifact(lab, run, name):
    return lab.store.download(run["run_id"], name, lab.folder)


@pytest.mark.parametrize("shape", ["hosts", "services", "behaviors"])
def test_masks_hide_each_host_once_with_its_edges_and_attacks(shape):
    dataset = toy_dataset(shape, hosts=15)
    masks = np.array([hidden_nodes(dataset.roster, mask) for mask in range(MASKS)])
    assert (masks[:, :15].sum(0) == 1).all()
    assert (masks[:, :15].sum(1) == 3).all()

    gone = {name for name, hidden in zip(dataset.roster.names[:15], masks[0], strict=False) if hidden}
    visible = without_nodes(dataset, masks[0])
    assert visible.roster.names == tuple(name for name in dataset.roster.names if name.split(":")[0] not in gone)
    for whole, part in [*zip(dataset.windows, visible.windows, strict=True), (dataset.attacks, visible.attacks)]:
        kept = [edge for edge in named_edges(dataset, whole) if not gone & {end.split(":")[0] for end in edge}]
        assert named_edges(visible, part) == kept
    owners = [visible.roster.names[owner] for owner in visible.roster.owners if owner >= 0]
    assert owners == [name.split(":")[0] for name in visible.roster.names if ":" in name]


def test_nothing_of_a_hidden_host_reaches_training_or_the_scaler():
    dataset = toy_dataset("hosts", hosts=15)
    hidden = hidden_nodes(dataset.roster, 0)
    windows = [
        replace(
            w,
            node_features=np.where(hidden[w.nodes, None], 1e6, w.node_features),
            edge_features=np.where((hidden[w.source] | hidden[w.destination])[:, None], 1e6, w.edge_features),
        )
        for w in dataset.windows
    ]
    attacks = dataset.attacks[~(hidden[dataset.attacks.source] | hidden[dataset.attacks.destination])]
    first, second = (
        cross_host(each, 0, 0, CPU) for each in (dataset, replace(dataset, windows=windows, attacks=attacks))
    )
    assert np.array_equal(first.test.scaler.node_scale, second.test.scaler.node_scale)
    for split in ("train", "validation"):
        for a, b in zip(first.fit.examples(split, 1), second.fit.examples(split, 1), strict=True):
            assert torch.equal(a.past.snapshots[0].x, b.past.snapshots[0].x)
            assert torch.equal(a.past.snapshots[0].e, b.past.snapshots[0].e)
            assert torch.equal(a.labels.hosts, b.labels.hosts)
            assert torch.equal(a.labels.edges, b.labels.edges)


def test_cross_host_scores_only_hidden_hosts_and_edges_that_touch_one(lab):
    study = lab.json("study cross-host --models tiny --seeds 1 --epochs 1")
    log = pd.read_csv(lab.folder / "log.csv").assign(window=lambda log: log.time // WINDOW)
    attacks = log.query("label == 1 and window >= 20").drop_duplicates(["window", "source", "destination"])
    seen = []
    for run in study["runs"]:
        sheet = ScoreSheet.load(artifact(lab, run, "scores.npz"))
        hidden = set(sheet.names[sheet.top["node"].source])
        seen += hidden
        edges = sheet.top["edge"]
        assert all(
            hidden & {a, b} for a, b in zip(sheet.names[edges.source], sheet.names[edges.destination], strict=True)
        )
        assert (
            run["metrics"]["edge_positives"] == (attacks.source.isin(hidden) | attacks.destination.isin(hidden)).sum()
        )
    assert sorted(seen) == [f"h{host}" for host in range(10)]
    assert [row[0] for row in study["tables"][0]["rows"]] == list("01234")
    stored = list(lab.store.runs(role="run"))
    assert len({run.data.tags["conditions"] for run in stored}) == MASKS
    assert not any(map(is_ranked, stored))


def test_cross_scenario_learns_from_the_source_alone_and_tests_all_of_the_target(lab):
    command = "study cross-scenario --models tiny --seeds 1 --epochs 1"
    targets = [write_log(lab.folder / f"{hosts}.csv", seed=hosts, windows=30, hosts=hosts) for hosts in (6, 14)]
    runs = [lab.json(f"{command} --target-data {target}")["runs"][0] for target in targets]
    assert lab.steps == 2 * (20 - 6)
    first, second = (SavedModel.load(artifact(lab, run, "model")) for run in runs)
    assert all(map(torch.equal, first.model.weights().values(), second.model.weights().values()))
    assert np.array_equal(first.scaler.node_scale, second.scaler.node_scale)
    assert ScoreSheet.load(artifact(lab, runs[1], "scores.npz")).clock.tolist() == list(range(6, 30))
    assert not any(map(is_ranked, lab.store.runs()))

    pd.read_csv(targets[0]).assign(bytes=1).to_csv(lab.folder / "wider.csv", index=False)
    for more, message in [
        ("", "Name what to test on"),
        (f"--target-set dataset.start={5 * WINDOW}", "same traffic"),
        (f"--target-data {lab.folder / 'wider.csv'}", "features differ"),
    ]:
        with pytest.raises(UserError, match=message):
            lab.invoke(f"{command} {more}")
