import json

import pytest
from typer.testing import CliRunner

from benchmark.cli.data import app
from benchmark.datasets.errors import UserError


@pytest.fixture
def data(tmp_path):
    def data(*arguments):
        arguments = [*map(str, arguments), "--workspace", str(tmp_path / "workspace")]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    return data


def test_list_describes_every_data_set(data):
    listed = {each["name"]: each for each in json.loads(data("list", "--json"))}
    assert listed.keys() >= {
        "lanl",
        "optc",
        "cicids2017",
        "cicids2017-wednesday",
        "cicids2017-portscan",
        "table",
        "demo",
    }
    assert listed["optc"]["settings"]["window"] == 900
    assert listed["table"]["description"] in data("list")


def test_info_counts_splits_and_draws_the_timeline(data, tmp_path):
    rows = [f"{window * 60},a,b,80,{int(window in (7, 8, 19))}\n" for window in range(20)]
    (tmp_path / "log.csv").write_text("ts,src,dst,port,label\n" + "".join(rows) + "\n1141,c,b,,1\n")
    (tmp_path / "log.yaml").write_text("dataset: {name: table, window: 60}\ndata: log.csv\n")
    info = json.loads(data("info", "--config", tmp_path / "log.yaml", "--json"))

    assert [info[key] for key in ("events", "attack_events", "hosts", "windows")] == [21, 4, 3, 20]
    keys = "samples", "attack_windows", "positive_nodes", "positive_edges"
    assert {split: [counts[key] for key in keys] for split, counts in info["splits"].items()} == {
        "train": [6, 2, 4, 4],
        "validation": [4, 0, 0, 0],
        "test": [4, 1, 3, 3],
    }
    assert [row["split"] for row in info["timeline"]] == ["train"] * 12 + ["validation"] * 4 + ["test"] * 4
    assert [row["events"] for row in info["timeline"]] == [1] * 19 + [2]
    assert {row["start"]: row["attack_events"] for row in info["timeline"] if row["attack_events"]} == {
        420: 1,
        480: 1,
        1140: 2,
    }

    text = data("info", "table", "--data", tmp_path / "log.csv", "--set", "dataset.window=60")
    assert "1 blank" in text
    assert "Too few attacks in test" in text
    assert "cannot support a conclusion" in text


def test_info_describes_a_log_that_cannot_be_trained_on(data, tmp_path):
    (tmp_path / "log.csv").write_text("ts,src,dst,relation\n1,a,b,[bold]\x1b[2J\n")
    text = data("info", "table", "--data", tmp_path / "log.csv")
    assert "too short to train on" in text
    assert "has no labels" in text
    assert r"[bold]\x1b[2j" in text


def test_simulate_writes_what_info_reads(data, tmp_path):
    data("simulate", "table", tmp_path / "out", "--seed", 3, "--set", "hosts=9", "--set", "dataset.events=4000")
    info = json.loads(data("info", "table", "--data", tmp_path / "out", "--json"))
    assert (info["origin"], info["hosts"], info["warnings"]) == ("simulated", 9, [])
    assert json.loads((tmp_path / "out/SIMULATED.json").read_text())["settings"]["seed"] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["opct"], "Did you mean 'optc'"),
        (["lanl", "--set", "host=9"], "Did you mean 'hosts'"),
        (["lanl", "--set", "9"], "KEY=VALUE"),
    ],
)
def test_a_wrong_simulation_writes_nothing(data, tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        data("simulate", arguments[0], tmp_path / "out", *arguments[1:])
    assert not (tmp_path / "out").exists()
