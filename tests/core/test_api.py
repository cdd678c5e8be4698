from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

import benchmark
from benchmark.datasets.errors import UserError
from benchmark.lazy_sequence import LazySequence
from tests.core.support import START, event_table

EVENTS = event_table(seed=3)
ATTACKS = EVENTS[EVENTS.label == "attack"].assign(window=lambda rows: (rows.time - START) // 300)


@pytest.fixture(scope="module")
def dataset(workspace):
    return benchmark.load_dataset("table", EVENTS, workspace=workspace)


def test_a_window_is_a_heterograph(dataset):
    assert (len(dataset), dataset[0].num_nodes("host")) == (40, 15)
    assert dataset[-1].edata["events"].sum() == 25
    assert dataset[0].edata["attacks"].sum() == (ATTACKS.window == 0).sum()


def test_outside_scores_get_the_metrics_of_a_run(dataset, workspace):
    cells = ATTACKS.drop_duplicates(["window", "source", "destination"])
    links = pd.concat(
        cells[cells.window < t]
        .assign(score=1 / (t - cells.window))
        .groupby(["source", "destination"])
        .score.sum()
        .astype(np.float32)
        .reset_index()
        .assign(window=t)
        for t in benchmark.targets(dataset)
    )
    metrics, row = (
        benchmark.score_predictions(dataset, links=links),
        benchmark.run("persistence", dataset, seeds=1).iloc[0],
    )
    assert metrics == pytest.approx(row[list(metrics)].to_dict())
    assert benchmark.load_results(workspace).set_index("run_id").edge_ap[row.run_id] == row.edge_ap


def test_scores_too_close_for_single_precision_keep_their_order(dataset):
    links = pd.concat(benchmark.candidate_links(dataset, window) for window in benchmark.targets(dataset))
    links["score"] = 1 - np.random.default_rng(0).permutation(len(links)) * 1e-13
    keys = ["window", "source", "destination"]
    truth = links.set_index(keys).index.isin(ATTACKS.set_index(keys).index)
    expected = average_precision_score(truth, links.score)
    assert benchmark.score_predictions(dataset, links=links)["edge_ap"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"window": [35], "host": ["H001"]}, "lack score"),
        ({"window": [3], "host": ["H001"], "score": [1]}, "from 32 to 39"),
        ({"window": [35], "host": ["h001"], "score": [1]}, "Did you mean 'H001'"),
        ({"window": [35], "host": ["H001"], "score": [None]}, "missing"),
        ({"window": [35, 35], "host": ["H001", "H001"], "score": [1, 2]}, "two node predictions"),
    ],
)
def test_bad_predictions_are_refused(dataset, columns, message):
    with pytest.raises(UserError, match=message):
        benchmark.score_predictions(dataset, hosts=pd.DataFrame(columns))


def test_listing_candidates_reads_no_training_windows(dataset):
    read = []
    watched = replace(dataset, windows=LazySequence(range(40), lambda at: read.append(at) or dataset.windows[at]))
    assert len(benchmark.candidate_links(replace(watched, rules=replace(dataset.rules, candidates="recent")), 35))
    assert read == list(range(29, 35))


def test_a_run_is_on_the_frame_as_it_was_loaded(dataset, workspace):
    events = EVENTS.copy()
    loaded = benchmark.load_dataset("table", events, workspace=workspace)
    events["label"] = "benign"
    first, second = (benchmark.run("persistence", each, seeds=1) for each in (dataset, loaded))
    assert first.run_id[0] == second.run_id[0]


def test_a_log_of_another_type_is_refused(dataset, workspace):
    with pytest.raises(UserError, match="pandas DataFrame, not a polars"):
        benchmark.load_dataset("table", pl.DataFrame({"time": [1]}), workspace=workspace)
    with pytest.raises(UserError, match=r"pandas DataFrame, not a .*Dataset"):
        benchmark.predict("abcd", dataset, workspace=workspace)


def test_a_log_without_test_windows_cannot_be_scored(workspace):
    short = benchmark.load_dataset("table", EVENTS[:100], workspace=workspace)
    with pytest.raises(UserError, match="too short"):
        benchmark.score_predictions(short, hosts=pd.DataFrame({"window": [3], "host": ["H001"], "score": [1]}))
