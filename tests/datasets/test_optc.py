import gzip
import json
import zipfile
from collections import Counter
from datetime import datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.datasets import tables
from benchmark.datasets.errors import UserError
from benchmark.datasets.optc_hosts import main_address
from tests.datasets.by_name import attacks_by_name, edges_by_name, opener

START = datetime.fromisoformat("2019-09-23T09:00-04:00")
A, B = "SysClient0201", "SysClient0255"


def event(second, host, behaviour, id="x", **properties):
    kind, action = behaviour.split(":")
    timestamp = (START + timedelta(seconds=second)).isoformat(timespec="milliseconds").replace(".000", "")
    fields = {"action": action, "hostname": f"{host}.systemia.com", "id": id, "object": kind, "pid": 4}
    return fields | {"properties": properties, "timestamp": timestamp}


def flow(second, host, direction, src_ip, dest_ip, id="x"):
    return event(second, host, "FLOW:START", id, direction=direction, src_ip=src_ip, dest_ip=dest_ip)


EVENTS = [
    event(30, A, "FILE:READ", "bad-1"),
    event(10.5, A, "FILE:READ"),
    flow(20, A, "outbound", "142.20.56.202", "142.20.57.0", "bad-2"),
    flow(20.1, B, "inbound", "142.20.56.202", "142.20.57.0"),
    flow(21, B, "inbound", "142.20.56.202", "224.0.0.252"),
    flow(22, B, "outbound", "142.20.57.0", "10.20.4.52"),
    flow(900, A, "outbound", "10.20.4.52", "142.20.61.130"),
]


def lines(events):
    return "".join(json.dumps(each) + "\n" for each in events).encode()


def shard(folder, content=None, name="AIA-201-225.ecar-last.json.gz"):
    path = folder / "ecar/evaluation/23Sep19-red/AIA-201-225" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(lines(EVENTS) if content is None else content))
    return path


@pytest.fixture
def optc(tmp_path):
    return opener("optc", tmp_path / "workspace")


@pytest.fixture
def release(tmp_path):
    shard(tmp_path / "release")
    (tmp_path / "release/optc_redteam.csv").write_text(
        "id,description,label\nbad-1,a,Other\nbad-2,b,Other\nz,c,Other\n"
    )
    return tmp_path / "release"


def test_a_tiny_log_edge_by_edge(optc, release):
    dataset = optc(release)
    assert dataset.schema.edge_features == ("events", "flows")
    assert edges_by_name(dataset) == {
        (0, A, "performs", f"{A}/FILE:READ"): (2, 0),
        (0, A, "performs", f"{A}/FLOW:START"): (1, 0),
        (0, B, "performs", f"{B}/FLOW:START"): (3, 0),
        (1, A, "performs", f"{A}/FLOW:START"): (1, 0),
        (0, f"{A}/FILE:READ", "precedes", f"{A}/FLOW:START"): (1, 0),
        (0, f"{A}/FLOW:START", "precedes", f"{A}/FILE:READ"): (1, 0),
        (0, f"{B}/FLOW:START", "precedes", f"{B}/FLOW:START"): (2, 0),
        (0, A, "communicates", B): (1, 1),
        (0, B, "communicates", A): (1, 1),
    }
    assert attacks_by_name(dataset) == {(0, A, f"{A}/FILE:READ"): 1, (0, A, f"{A}/FLOW:START"): 1}
    assert (dataset.reading.events, dataset.reading.attack_events, dataset.reading.unmatched_labels) == (7, 2, 1)
    assert (dataset[0].num_nodes("host"), dataset[0].num_nodes("behavior"), dataset.origin) == (2, 4, "partial")


@pytest.mark.parametrize(("host", "address"), [(201, "142.20.56.202"), (254, "142.20.56.255"), (255, "142.20.57.0")])
def test_addresses_of_clients(host, address):
    assert main_address(f"SysClient{host:04d}") == address


def test_the_three_label_files_agree(optc, release, tmp_path):
    row = "sysclient0201,{},o,a,2019-09-23T09:00:30-04:00,FILE,READ\r\n"
    hamelin = tmp_path / "labels.csv"
    hamelin.write_text(
        "hostname,id,objectID,actorID,timestamp,object,action\r\n"
        + "".join(map(row.format, ["BAD-1", "bad-2", "bad-2"]))
    )
    with zipfile.ZipFile(tmp_path / "malicious.zip", "w") as archive:
        archive.writestr("malicious.json", lines([EVENTS[0], EVENTS[2]]))
    expected = optc(release).fingerprint
    for labels in (hamelin, tmp_path / "malicious.zip"):
        dataset = optc(release, labels=str(labels))
        assert (dataset.fingerprint, dataset.reading.unmatched_labels) == (expected, 0)
    assert not optc(release, labels="none").reading.labelled


def test_a_label_archive_among_the_shards_is_not_read_as_events(optc, tmp_path):
    shard(tmp_path / "release")
    shard(tmp_path / "release", name="ecarbro.json.gz")
    with zipfile.ZipFile(tmp_path / "release/malicious.zip", "w") as archive:
        archive.writestr("malicious.json", lines(EVENTS[:1]))
    reading = optc(tmp_path / "release").reading
    assert (reading.events, reading.attack_events) == (7, 1)


def test_the_zip_that_drive_makes_is_read_as_it_is(optc, release, tmp_path):
    with zipfile.ZipFile(tmp_path / "drive.zip", "w") as archive:
        for path in release.rglob("*.*"):
            archive.write(path, path.relative_to(release))
    assert optc(tmp_path / "drive.zip").fingerprint == optc(release).fingerprint


def test_other_spellings_give_the_same_graphs(optc, release):
    expected = optc(release).fingerprint
    respelled = [
        each
        | {"hostname": each["hostname"].lower().removesuffix(".systemia.com"), "action": f" {each['action'].lower()}"}
        | {"timestamp": round(datetime.fromisoformat(each["timestamp"]).timestamp() * 1000)}
        for each in EVENTS
    ]
    del respelled[0]["properties"]
    shard(release, b"\xef\xbb\xbf" + lines(respelled).replace(b"\n", b"\r\n\r\n").replace(b'"x"', b'"\x96"'))
    dataset = optc(release)
    assert (dataset.fingerprint, dataset.reading.skipped) == (expected, {"blank": 7})


def test_hosts_and_period_are_settings(optc, release):
    for hosts in ("201-225", "sysclient0201.systemia.com", [201, 7]):
        dataset = optc(release, hosts=hosts)
        assert (dataset.roster.names[0], dataset.roster.hosts) == (A, 1)
        assert dataset.reading.skipped == {"host not chosen": 3}
    late = optc(release, start="2019-09-23T09:00:21-04:00", end="2019-09-23T13:15Z")
    assert (late.reading.events, late.reading.skipped, len(late)) == (3, {"outside the period": 4}, 1)
    assert (0, A, "communicates", B) not in edges_by_name(late)
    with pytest.raises(UserError, match=f"names no host.*{A}, {B}"):
        optc(release, hosts="7")


def test_the_paper_period_drops_strays_and_a_short_log_is_cut_by_share(optc, release):
    shard(release, lines([event(-9 * 3600, A, "FILE:READ"), event(9 * 900, A, "FILE:READ")]), "a.ecar-2019.json.gz")
    assert len(optc(release)) == 46
    paper = optc(release, "paper")
    assert (paper.rules.cuts, paper.rules.fallback_cuts, paper.rules.label_features) == ((6, 8, 10), True, False)
    assert paper.reading.skipped == {"outside the period": 1}


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><title>Quota exceeded</title>", "is a web page.*again"),
        (gzip.compress(lines(EVENTS))[:-20], "cut short.*again"),
        (lines(EVENTS)[:-20], "line 7: .* not one JSON object.*cut short"),
        (lines([*EVENTS[:2], {"hostname": A}]), "line 3: the object is empty"),
        (lines([EVENTS[0] | {"timestamp": "soon"}]), "line 1: the timestamp 'soon' is not a time"),
        (lines([EVENTS[0], EVENTS[0] | {"timestamp": 0}]), "line 2.*stray.*dataset.start"),
    ],
    ids=["empty", "web page", "cut gzip", "cut line", "missing key", "bad time", "stray time"],
)
def test_a_bad_shard_is_named(optc, release, stored, message):
    shard(release, name="bad.ecar.json.gz").write_bytes(stored)
    with pytest.raises(UserError, match=message) as error:
        optc(release)
    assert "bad.ecar.json.gz" in str(error.value)


def test_wrong_label_files_and_folders_are_named(optc, release):
    with pytest.raises(UserError, match=r"dataset\.labels names no file"):
        optc(release, labels="absent.csv")
    with pytest.raises(UserError, match=r"holds no eCAR shard.*ecar/evaluation"):
        optc(release / "optc_redteam.csv")
    (release / "optc_redteam.csv").write_text("host,time\na,1\n")
    with pytest.raises(UserError, match=r"optc_redteam\.csv, line 1: no column 'id'"):
        optc(release)


steps = st.tuples(
    st.integers(0, 8).map(lambda n: n * 250), st.sampled_from([A, B]), st.sampled_from(["A:X", "B:X", "C:X"])
)


@settings(max_examples=15)
@given(steps=st.lists(steps, min_size=1, max_size=30), random=st.randoms(use_true_random=False))
def test_transitions_follow_time_whatever_the_order_of_lines_and_shards(tmp_path_factory, steps, random):
    folder = tmp_path_factory.mktemp("order")
    optc = opener("optc", folder / "workspace")
    events = [event(*step) for step in steps] + EVENTS[2:]
    shard(folder / "one", lines(events))
    shuffled, cut = random.sample(events, len(events)), random.randrange(1, len(events))
    shard(folder / "two", lines(shuffled[:cut]))
    shard(folder / "two", lines(shuffled[cut:]), "b.ecar.json.gz")
    dataset = optc(folder / "two")
    assert dataset.fingerprint == optc(folder / "one").fingerprint

    flows = [(20, A), (20.1, B), (21, B), (22, B), (900, A)]
    timed = [*steps, *((second, host, "FLOW:START") for second, host in flows)]
    ordered = sorted((second // 900, host, second, behaviour) for second, host, behaviour in timed)
    expected = Counter(
        (one[0], f"{one[1]}/{one[3]}", "precedes", f"{one[1]}/{then[3]}")
        for one, then in pairwise(ordered)
        if one[:2] == then[:2]
    )
    assert {edge: row[0] for edge, row in edges_by_name(dataset).items() if edge[2] == "precedes"} == expected


def test_a_crowded_window_is_worked_out_a_few_hosts_at_a_time(release, tmp_path, monkeypatch):
    expected = opener("optc", tmp_path / "at once")(release).fingerprint
    monkeypatch.setattr(tables, "ROWS_AT_ONCE", 2)
    assert opener("optc", tmp_path / "in parts")(release).fingerprint == expected


def test_the_real_sample(optc, shared_data):
    dataset = optc(shared_data / "optc", labels="admin.zip")
    assert (dataset.reading.events, dataset.reading.attack_events, dataset.reading.unmatched_labels) == (1480, 1480, 0)
    assert (dataset.roster.hosts, len(dataset.roster.ids["behavior"])) == (4, 4 * 16)
    both = optc(shared_data / "optc")
    assert (both.reading.events, both.reading.unmatched_labels) == (1480, 1359)
