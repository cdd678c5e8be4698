from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.datasets.errors import UserError
from benchmark.splits import split_targets
from tests.datasets.by_name import attacks_by_name, edges_by_name, opener

ORIGINAL = (
    "Flow ID, Source IP, Destination IP, Destination Port, Timestamp, Flow Duration, Total Fwd Packets,"
    " Total Backward Packets,Total Length of Fwd Packets, Total Length of Bwd Packets,Flow Bytes/s, Label"
)
CURRENT = (
    "Flow ID,Src IP,Dst IP,Dst Port,Timestamp,Flow Duration,Total Fwd Packet,Total Bwd packets,"
    "Total Length of Fwd Packet,Total Length of Bwd Packet,Flow Bytes/s,Label"
)
SHORT = (
    "Flow ID,Src IP,Dst IP,Dst Port,Timestamp,Flow Duration,Tot Fwd Pkts,Tot Bwd Pkts,"
    "TotLen Fwd Pkts,TotLen Bwd Pkts,Flow Byts/s,Label"
)
NAT, SERVER, CLIENT = "172.16.0.1", "192.168.10.50", "192.168.10.8"
WEDNESDAY = datetime(2017, 7, 5)


def twelve_hour(local):
    return f"{local.day}/{local.month}/{local.year} {(local.hour - 1) % 12 + 1}:{local.minute:02}"


def iso(local):
    return f"{local + timedelta(hours=3):%Y-%m-%d %H:%M:%S.%f}"


def flow(local, source=CLIENT, destination=SERVER, port=80, micros=500_000, label="BENIGN"):
    return local, source, destination, port, micros, label


def write(path, flows, header=ORIGINAL, spell=twelve_hour, tail=""):
    rows = [
        f"id,{source},{destination},{port},{spell(local)},{micros},2,1,100,20.0,Infinity,{label}"
        for local, source, destination, port, micros, label in flows
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(("\r\n".join([header, *rows]) + "\r\n" + tail).encode("cp1252"))
    return path


def samples(dataset):
    return [len(targets) for targets in split_targets(dataset).values()]


FLOWS = [
    flow(WEDNESDAY.replace(hour=13, minute=1), NAT, label="Web Attack \u2013 XSS"),
    flow(WEDNESDAY.replace(hour=12, minute=56), destination="8.8.8.8", port="53.0", micros=-1),
    flow(WEDNESDAY.replace(hour=12, minute=59), destination="1.1.1.1", port=50_000, label="Benign"),
    flow(WEDNESDAY.replace(hour=13, minute=4), NAT, port=8080, label="DoS Hulk - Attempted"),
]


@pytest.fixture
def week(tmp_path):
    return opener("cicids2017", tmp_path / "workspace")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return opener("cicids2017", folder / "workspace")(write(folder / "a.csv", FLOWS, tail=",,,,,,,,,,,\r\n" * 3))


def test_every_edge_node_and_label(clean):
    assert clean.schema.edge_features == ("events", "packets", "bytes", "duration")
    assert edges_by_name(clean) == {
        (0, CLIENT, "connects", "outside"): (2, 6, 240, 0.5),
        (0, CLIENT, "accesses", "dns"): (1, 3, 120, 0),
        (0, CLIENT, "accesses", "other-dynamic"): (1, 3, 120, 0.5),
        (1, NAT, "connects", SERVER): (2, 6, 240, 1),
        (1, NAT, "accesses", "http"): (2, 6, 240, 1),
    }
    # In and out of: events, packets, bytes, duration, peers. The rows are the attacker, the server and http.
    assert clean.windows[1].node_features.tolist() == [
        [0, 2, 0, 6, 0, 240, 0, 1, 0, 1],
        [2, 0, 6, 0, 240, 0, 1, 0, 1, 0],
        [2, 0, 6, 0, 240, 0, 1, 0, 1, 0],
    ]
    assert attacks_by_name(clean) == {(1, NAT, SERVER): 1, (1, NAT, "http"): 1}
    assert clean.clock[0] * 300 == datetime(2017, 7, 5, 15, 55, tzinfo=UTC).timestamp()
    assert (clean.roster.hosts, len(clean.roster), len(clean.schema.kinds)) == (4, 18, 15)
    assert (clean.reading.events, clean.reading.attack_events, clean.reading.skipped) == (4, 1, {"blank": 3})


SPELLINGS = {
    "improved": (CURRENT, iso),
    "current": (CURRENT, lambda local: f"{local + timedelta(hours=3):%d/%m/%Y %I:%M:%S %p}"),
    "short names": (SHORT, lambda local: f"{local + timedelta(hours=3):%d/%m/%Y %I:%M:%S %p}"),
    "upper case": (ORIGINAL.upper(), twelve_hour),
    "a 24-hour clock": (ORIGINAL, lambda local: f"{local:%d.%m.%Y %H:%M}"),
    "month first": (ORIGINAL, lambda local: twelve_hour(local).replace("5/7", "7/5")),
}


@pytest.mark.parametrize(("header", "spell"), SPELLINGS.values(), ids=SPELLINGS)
def test_all_spellings_give_the_same_graphs(week, tmp_path, clean, header, spell):
    assert week(write(tmp_path / "a.csv", FLOWS, header, spell)).fingerprint == clean.fingerprint


def test_the_2018_release_has_a_12_hour_clock_and_repeated_headers(week, tmp_path):
    flows = [flow(datetime(2018, 2, 20, hour, 0), "172.31.69.25") for hour in (12, 13)]
    dataset = week(write(tmp_path / "a.csv", flows, SHORT, twelve_hour, tail=SHORT))
    assert (len(dataset), dataset.reading.skipped) == (13, {"repeated header": 1})


def minutes(start, end):
    return [start + timedelta(minutes=minute) for minute in range(0, int((end - start).total_seconds()) // 60 + 1, 2)]


def test_only_the_paper_protocol_reads_wednesdays_clock_literally(tmp_path):
    times = minutes(WEDNESDAY.replace(hour=8, minute=42), WEDNESDAY.replace(hour=17, minute=10))
    flows = [flow(time, label="Heartbleed" if time.hour == 15 else "BENIGN") for time in times]
    original = write(tmp_path / "original" / "Wednesday-workingHours.pcap_ISCX.csv", flows)
    wednesday = opener("cicids2017-wednesday", tmp_path)
    paper, strict = wednesday(original, "paper"), wednesday(original)
    assert (samples(paper), paper.attacks.window[0]) == ([80, 29, 29], 24)
    assert "literally" in paper.rules.notes[0]
    assert (len(strict), strict.attacks.window[0], strict.rules.notes) == (103, 76, ())
    assert wednesday(write(tmp_path / "wednesday.csv", flows, CURRENT, iso), "paper").fingerprint == strict.fingerprint
    assert opener("cicids2017", tmp_path)(original, "paper").fingerprint == strict.fingerprint


def test_port_scan_is_the_same_30_windows_in_both_releases(tmp_path):
    flows = [flow(time) for time in minutes(datetime(2017, 7, 7, 9), datetime(2017, 7, 7, 17))]
    scan = [each for each in flows if (13, 0) <= (each[0].hour, each[0].minute) < (15, 30)]
    write(tmp_path / "original" / "Friday-WorkingHours-Afternoon-PortScan.pcap_ISCX.csv", scan)
    write(tmp_path / "original" / "Friday-WorkingHours-Morning.pcap_ISCX.csv", flows[:5])
    port_scan = opener("cicids2017-portscan", tmp_path)
    original = port_scan(tmp_path / "original", "paper")
    improved = port_scan(write(tmp_path / "friday.csv", flows, CURRENT, iso))
    assert (samples(original), samples(improved)) == ([18, 6, 6], [12, 6, 6])
    assert original.fingerprint == improved.fingerprint
    assert improved.reading.skipped == {"outside the period": len(flows) - len(scan)}


def test_each_day_is_a_capture_and_thursday_validates(week, tmp_path):
    flows = [flow(datetime(2017, 7, day, hour)) for day in range(3, 8) for hour in (9, 10)]
    dataset = week(write(tmp_path / "a.csv", flows))
    assert ([len(capture) for capture in dataset.captures], samples(dataset)) == ([13] * 5, [21, 7, 7])
    assert not dataset.rules.fallback_cuts


def own(path, pairs, label="BENIGN"):
    return write(path, [flow(datetime(2025, 3, 4, 2), *pair, label=label) for pair in pairs], CURRENT, iso)


def test_an_own_capture_keeps_its_private_hosts(week, tmp_path):
    dataset = week(own(tmp_path / "a.csv", [("10.0.0.1", "192.168.1.7"), ("FD00::1", "8.8.8.8")], "NeedManualLabel"))
    assert dataset.roster.names[:4] == ("10.0.0.1", "192.168.1.7", "fd00::1", "outside")
    assert (dataset.origin, dataset.reading.labelled, dataset.rules.fallback_cuts) == ("own", False, True)


def test_public_addresses_do_not_collapse_silently(week, tmp_path):
    path = own(tmp_path / "a.csv", [("198.51.100.1", "198.51.100.2")])
    with pytest.raises(UserError, match=r"dataset\.inside"):
        week(path)
    assert week(path, inside="198.51.100.0/24").roster.names[:2] == ("198.51.100.1", "198.51.100.2")


def test_a_benign_label_that_matches_nothing(week, tmp_path):
    path = own(tmp_path / "a.csv", [("10.0.0.1", "10.0.0.2")], "good")
    with pytest.raises(UserError, match=r"a\.csv: no value in the column Label .*dataset\.benign"):
        week(path)
    assert week(path, benign="Good").reading.attack_events == 0


BAD = {
    "MachineLearningCSV": (ORIGINAL.replace(" IP", " X"), FLOWS, "MachineLearningCSV.*GeneratedLabelledFlows"),
    "missing column": (ORIGINAL.replace("Timestamp", "Timestmp"), FLOWS, "line 1: no column 'Timestamp'.*'Timestmp'"),
    "port": (ORIGINAL, [*FLOWS, flow(WEDNESDAY, port=70_000)], "line 6: the port '70000' is not a port"),
    "address": (ORIGINAL, [*FLOWS, flow(WEDNESDAY, "server")], "line 6: the source 'server' is not an IP address"),
    "number": (ORIGINAL, [*FLOWS, flow(WEDNESDAY, micros="1 s")], "line 6: the duration '1 s' is not a plain number"),
    "label": (ORIGINAL, [*FLOWS, flow(WEDNESDAY, label="")], "line 6: the label is missing"),
    "1970": (ORIGINAL, [*FLOWS, flow(datetime(1970, 1, 10, 3))], r"1970-01-10 .*line 6\).*dataset\.start"),
}


@pytest.mark.parametrize(("header", "flows", "message"), BAD.values(), ids=BAD)
def test_bad_input_is_named(week, tmp_path, header, flows, message):
    with pytest.raises(UserError, match=message) as error:
        week(write(tmp_path / "a.csv", flows, header))
    assert "a.csv" in str(error.value)


def test_a_start_leaves_a_stray_time_out(week, tmp_path, clean):
    dataset = week(write(tmp_path / "a.csv", BAD["1970"][1]), start="2017-01-01")
    assert (dataset.fingerprint, dataset.reading.skipped) == (clean.fingerprint, {"outside the period": 1})


def test_two_releases_in_one_folder_are_refused(week, tmp_path):
    write(tmp_path / "log" / "Wednesday-workingHours.pcap_ISCX.csv", FLOWS)
    write(tmp_path / "log" / "wednesday.csv", FLOWS, CURRENT, iso)
    with pytest.raises(UserError, match="two releases"):
        week(tmp_path / "log")


flows = st.builds(
    flow,
    st.datetimes(WEDNESDAY.replace(hour=12, minute=50), WEDNESDAY.replace(hour=13, minute=5)),
    st.sampled_from([NAT, CLIENT]),
    st.sampled_from([SERVER, "8.8.8.8"]),
    st.sampled_from([22, 80]),
    st.integers(0, 10**8),
    st.sampled_from(["BENIGN", "Bot"]),
)


@settings(max_examples=10)
@given(st.lists(flows, min_size=2, max_size=20), st.data())
def test_row_order_and_files_never_change_a_graph(tmp_path_factory, flows, data):
    folder = tmp_path_factory.mktemp("order")
    week = opener("cicids2017", folder / "workspace")
    shuffled, cut = data.draw(st.permutations(flows)), data.draw(st.integers(1, len(flows) - 1))
    write(folder / "parts" / "a.csv", shuffled[:cut])
    write(folder / "parts" / "b.csv", shuffled[cut:])
    assert week(folder / "parts").fingerprint == week(write(folder / "whole.csv", flows)).fingerprint


def test_the_real_sample_of_the_improved_release(week, shared_data):
    dataset = week(shared_data / "cicids2017")
    attacked = np.unique(dataset.attacks.window)
    assert [len(day) for day in dataset.captures] == [98, 98, 102, 97, 97]
    assert [np.isin(attacked, day).sum() for day in dataset.captures] == [0, 29, 23, 33, 27]
    assert (dataset.reading.events, dataset.reading.attack_events, dataset.roster.hosts) == (56_277, 48_785, 17)


def test_real_rows_of_the_original_release(week, shared_data):
    dataset = week(shared_data / "cicids2017-original")
    assert dataset.reading.attack_events == 1000
    assert [f"{datetime.fromtimestamp(clock * 300, UTC):%H:%M}" for clock in dataset.clock[[0, -1]]] == [
        "16:05",
        "17:50",
    ]
