import gzip
import json

import numpy as np
import polars as pl
import pytest

from benchmark.datasets.errors import UserError
from benchmark.datasets.simulation.simulate import FORMATS, simulate
from benchmark.datasets.simulation.traffic import Role, Scenario, Traffic
from benchmark.splits import describe_split, split_targets
from tests.datasets.by_name import opener

SMALL = {"hosts": 12, "windows": 40, "events": 2000}


def samples(dataset):
    return tuple(map(len, split_targets(dataset).values()))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def traffic():
    traffic = Traffic(Scenario(hosts=40, windows=960, events=120_000), np.arange(960) * 1800, 1800)
    return traffic.network, pl.concat(traffic).with_columns(window=pl.col("ms") // 1_800_000)


def test_everyday_traffic_has_a_daily_rhythm_and_goes_mostly_to_servers(traffic):
    network, events = traffic
    everyday = events.filter(role=Role.EVERYDAY.value)
    assert events["ms"].is_sorted()
    hours = everyday["window"] % 48 // 2
    assert (hours == 13).sum() > 2 * (hours == 2).sum()
    assert (everyday["destination"] < network.servers).mean() > 0.7


def test_attacks_follow_existing_links_from_victim_to_victim(traffic):
    _, events = traffic
    attacks = events.filter(role=Role.ATTACK.value).select("window", "source", "destination").unique()
    assert attacks.join(events.filter(role=Role.EVERYDAY.value), on=["source", "destination"], how="anti").is_empty()
    victims = attacks.select(window=pl.col("window") + 1, source="destination")
    assert len(attacks.join(victims, on=["window", "source"], how="semi")) > 0.3 * len(attacks)


def test_failures_hint_at_the_next_attack_without_giving_it_away(traffic):
    _, events = traffic
    link = ["window", "source", "destination"]
    attacked = events.filter(role=Role.ATTACK.value).select(link).unique()
    warned = events.filter("failed").group_by(link).len().filter(pl.col("len") >= 3).with_columns(pl.col("window") + 1)
    right = len(warned.join(attacked, on=link))
    assert 0.15 < right / len(warned) < 0.6
    assert 0.2 < right / len(attacked) < 0.8


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_is_seeded_and_read_back_as_simulated(tmp_path, name):
    written = simulate(name, tmp_path / "a", SMALL)
    simulate(name, tmp_path / "b", SMALL)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    simulate(name, tmp_path / "b", SMALL | {"seed": 1})
    assert written[-1].read_bytes() != (tmp_path / "b" / written[-1].relative_to(tmp_path / "a")).read_bytes()

    dataset = opener(name, tmp_path / "workspace")(tmp_path / "a")
    logs = [path for path in written if path.name not in ("redteam.txt", "labels.csv")]
    rows = sum(
        gzip.decompress(p.read_bytes()).count(b"\n") if p.suffix == ".gz" else p.read_bytes().count(b"\n") - 1
        for p in logs
    )
    assert (dataset.origin, dataset.roster.hosts, len(dataset), dataset.reading.events) == ("simulated", 12, 40, rows)
    assert dataset.reading.attack_events > 0
    assert (dataset.reading.unmatched_labels, dataset.reading.skipped) == (0, {})


def test_simulated_optc_has_the_shape_of_the_paper(tmp_path):
    simulate("optc", tmp_path / "optc", {"events": 20_000})
    dataset = opener("optc", tmp_path / "workspace")(tmp_path / "optc", "paper")
    assert (dataset.roster.hosts, len(dataset.roster.ids["behavior"]), len(dataset)) == (99, 3069, 192)
    assert (samples(dataset), dataset.rules.fallback_cuts, dataset.rules.tasks) == ((128, 29, 29), False, ("edge",))
    assert dataset[100].num_edges("communicates") > 0


def test_the_three_simulated_label_files_agree(tmp_path):
    fingerprints = set()
    for labels in ("hamelin", "nikulshin", "lmdeval"):
        simulate("optc", tmp_path / "optc", SMALL | {"labels": labels})
        dataset = opener("optc", tmp_path / "workspace")(tmp_path / "optc")
        fingerprints.add(dataset.fingerprint)
        assert dataset.reading.attack_events > 0
    assert len(fingerprints) == 1


def test_simulated_flows_hold_the_week_and_both_scenarios(tmp_path):
    simulate("cicids2017", tmp_path / "flows", {"events": 8000})
    for name, expected in [("", (270, 90, 90)), ("-wednesday", (80, 29, 29)), ("-portscan", (18, 6, 6))]:
        dataset = opener(f"cicids2017{name}", tmp_path / "workspace")(tmp_path / "flows", "paper" if name else "strict")
        assert samples(dataset) == expected


def test_files_that_the_simulator_did_not_write_are_never_touched(tmp_path):
    simulate("lanl", tmp_path, SMALL)
    assert json.loads((tmp_path / "SIMULATED.json").read_text())["settings"].items() >= SMALL.items()
    (tmp_path / "redteam.txt").write_text("150885,U620@DOM1,C17693,C1003\n")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=r"holds redteam\.txt, which the simulator did not write"):
        simulate("lanl", tmp_path, SMALL)
    assert contents(tmp_path) == before


def test_demo_has_enough_episodes_for_a_verdict(tmp_path):
    demo = opener("demo", tmp_path)
    dataset = demo(None)
    assert (dataset.origin, dataset.roster.hosts, dataset.rules.candidates) == ("simulated", 40, "all")
    assert (samples(dataset), dataset.rules.fallback_cuts, dataset.rules.notes) == ((186, 64, 64), False, ())
    assert describe_split(dataset, split_targets(dataset)["test"])["episodes"] >= 7
    assert demo(None, seed=1).fingerprint != dataset.fingerprint

    next(tmp_path.glob("simulated/*-seed-0/auth.txt.gz")).unlink()
    assert demo(None).fingerprint == dataset.fingerprint
