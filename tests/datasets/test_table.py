import csv
import gzip
import io
import json
import re
import zipfile
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.datasets import files
from benchmark.datasets.errors import UserError
from tests.datasets.by_name import attacks_by_name, edges_by_name, opener

T = 1_703_505_600  # 25 December 2023, 12:00 UTC
NAMES = ["time", "source", "destination", "port", "bytes", "label"]
ROWS = [
    [T + 1, "a", "b", 80, 100, "Benign"],
    [T + 299, "a", "b", 8080, 50.5, "Scan"],
    [T + 20, "b", "c", 22, None, "Benign"],
    [T + 600, "c", "a", None, 7, "Worm"],
]


def as_csv(rows=ROWS, names=NAMES, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([names, *rows])
    return text.getvalue()


def with_times(spell):
    return as_csv([[spell(datetime.fromtimestamp(row[0], UTC)), *row[1:]] for row in ROWS])


def as_json_lines(shape=lambda record: record):
    records = ({name: value for name, value in zip(NAMES, row, strict=True) if value is not None} for row in ROWS)
    return "".join(json.dumps(shape(record)) + "\n" for record in records)


def as_zeek(before_label="\t"):
    rows = ["\t".join("-" if v is None else str(v) for v in row[:-1]) + before_label + row[-1] for row in ROWS]
    fields = f"#fields\tts\tid.orig_h\tid.resp_h\tid.resp_p\tbytes{before_label}label"
    return "\n".join([r"#separator \x09", "#path\tconn", fields, "#types\ttime\taddr", *rows, "#close\t2023\n"])


def as_parquet(nested=False):
    frame = pl.DataFrame(ROWS, NAMES, orient="row").with_columns(time=pl.from_epoch("time").dt.replace_time_zone("UTC"))
    if nested:
        frame = frame.with_columns(source=pl.struct(ip="source")).rename({"destination": "id.resp_h"})
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def zipped(name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def table(tmp_path):
    return opener("table", tmp_path / "workspace")


@pytest.fixture
def write(tmp_path):
    def write(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    (folder / "log.csv").write_text(as_csv())
    return opener("table", folder)(folder / "log.csv")


def test_a_tiny_log_edge_by_edge(clean):
    assert clean.schema.edge_features == ("events", "total_bytes")
    assert edges_by_name(clean) == {
        (0, "a", "connects", "b"): (2, 150.5),
        (0, "a", "accesses", "http"): (2, 150.5),
        (0, "b", "connects", "c"): (1, 0),
        (0, "b", "accesses", "ssh"): (1, 0),
        (2, "c", "connects", "a"): (1, 7),
    }
    assert attacks_by_name(clean) == {(0, "a", "b"): 1, (0, "a", "http"): 1, (2, "c", "a"): 1}
    assert (clean.reading.events, clean.reading.attack_events, len(clean), clean.origin) == (4, 2, 3, "own")
    assert clean[0].num_edges("accesses") == 2


SAME_LOG = {
    "log.tsv": as_csv(delimiter="\t"),
    "log.csv.gz": gzip.compress(as_csv().encode()),
    "log.zip": zipped("inner/log.csv", as_csv()),
    'it\'s "my" log.csv': as_csv(quoting=csv.QUOTE_ALL),
    "windows.csv": "\ufeff" + as_csv(lineterminator="\r\n"),
    "german.csv": as_csv(delimiter=";").replace("50.5", "50,5"),
    "titled.csv": "Firewall export\n\n" + as_csv(),
    "loud.csv": as_csv().upper(),
    "typed.csv": as_csv().replace("Benign", "\uff22enign.", 1),
    "padded.csv": as_csv().replace(",", " , "),
    "latin.csv": as_csv().encode().replace(b"Scan", b"Web \x96 Scan"),
    "flags.csv": as_csv().replace("Benign", "0.0").replace("Scan", "1").replace("Worm", "TRUE"),
    "resaved.csv": pd.DataFrame(ROWS, columns=NAMES).to_csv(),
    "millis.csv": with_times(lambda time: int(time.timestamp() * 1000)),
    "iso.csv": with_times(lambda time: time.astimezone(timezone(timedelta(hours=-4))).isoformat()),
    "digits.csv": with_times(lambda time: f"{time:%Y%m%d%H%M%S}"),
    "american.csv": with_times(lambda time: f"{time:%m/%d/%Y %I:%M:%S %p}"),
    "two-columns.csv": "date," + with_times(lambda time: f"{time:%Y-%m-%d|%H:%M:%S}").replace("|", ","),
    "log.jsonl": as_json_lines(),
    "nested.json": as_json_lines(lambda record: record | {"source": {"ip": record["source"]}}).replace("\n", "\r\n\n"),
    "conn.log": as_zeek(),
    "conn.log.labeled": as_zeek("   "),
    "log.parquet": as_parquet(),
    "nested.parquet": as_parquet(nested=True),
}


@pytest.mark.parametrize("name", SAME_LOG)
def test_every_format_and_spelling_gives_the_same_graphs(table, write, clean, name):
    assert table(write(SAME_LOG[name], name)).fingerprint == clean.fingerprint


def test_a_data_frame_gives_the_same_graphs(table, clean):
    frame = pd.DataFrame(ROWS, columns=NAMES).astype({"label": "category", "source": object})
    assert table(frame).fingerprint == clean.fingerprint
    dated = frame.assign(time=pd.to_datetime(frame["time"], unit="s", utc=True).dt.tz_convert("Asia/Tokyo"))
    assert table(dated.set_index("time")).fingerprint == clean.fingerprint


def test_columns_can_have_any_names(table, write, clean):
    names = ['when "UTC"', "from; to", "*", "^.*$", "bytes", "it's"]
    mapping = dict(zip(["time", "source", "destination", "port", "features", "label"], names, strict=True))
    assert table(write(as_csv(names=names)), **mapping, benign="benign").fingerprint == clean.fingerprint


def test_features_that_would_share_a_name_are_refused(table, write):
    with pytest.raises(UserError, match="differ at most in case or punctuation"):
        table(write("ts,src,dst,a-b,a.b\n1,a,b,1,2\n"), features="a-b,a.b")


def test_blank_and_repeated_header_rows_are_counted(table, write, clean):
    dataset = table(write(as_csv(ROWS[:2]) + "\n,,,,,\n" + as_csv(ROWS[2:])))
    assert dataset.fingerprint == clean.fingerprint
    assert dataset.reading.skipped == {"blank": 2, "repeated header": 1}


def test_an_ambiguous_date_needs_its_format(table, write):
    path = write("time,src,dst\n01/02/2024 10:00,a,b\n")
    with pytest.raises(UserError, match=r"line 2: .* day or the month first.*dataset\.time_format"):
        table(path)
    assert table(path, time_format="%d/%m/%Y %H:%M").clock[0] * 300 == datetime(2024, 2, 1, 10, tzinfo=UTC).timestamp()


def test_edge_types_split_a_pair(table, write):
    dataset = table(write("ts,src,dst,proto\n1,1,2,TCP\n2,1.0,2,udp\n3,1,2,tcp\n4,2,1,\n"), edge_type="proto")
    assert edges_by_name(dataset) == {
        (0, "1", "tcp", "2"): (2,),
        (0, "1", "udp", "2"): (1,),
        (0, "2", "connects", "1"): (1,),
    }
    assert not dataset.reading.labelled


def test_optional_columns_can_be_turned_off(table, write):
    dataset = table(write(as_csv()), port="none", features="none", label="none")
    assert edges_by_name(dataset) == {
        (0, "a", "connects", "b"): (2,),
        (0, "b", "connects", "c"): (1,),
        (2, "c", "connects", "a"): (1,),
    }
    assert not dataset.reading.labelled


def test_no_column_that_tells_of_labels_becomes_an_input(table, write):
    path = write("ts,src,dst,label,type,attack_score,y\n1,a,b,0,normal,0.1,0\n2,a,b,1,scan,0.9,1\n")
    assert edges_by_name(table(path)) == {(0, "a", "connects", "b"): (2,)}
    for mapping in ({"features": "label"}, {"features": "attack_score"}, {"edge_type": "y", "label": "y"}):
        with pytest.raises(UserError, match="holds labels"):
            table(path, **mapping)


@pytest.mark.parametrize(
    ("labels", "mapping"),
    [
        ("uid\nU1\nu3\nu3\nu9\n", {}),
        ("uid,label\nu0,benign\nu1,scan\nu3,worm\nu9,worm\n", {}),
        ("ticket\n101\n103\n109\n", {"key": "ticket"}),
        (f"id,ts,src,dst\n0,2023-12-25T12:04:59Z,A,B\n1,{T + 600},c,a\n2,{T + 1},b,a\n", {}),
    ],
)
def test_labels_in_a_separate_file(table, write, clean, labels, mapping):
    rows = [[*row[:-1], index, f"u{index}", 100 + index] for index, row in enumerate(ROWS)]
    log = write(as_csv(rows, [*NAMES[:-1], "id", "uid", "ticket"]), "logs/log.csv")
    write(labels, "logs/truth.csv")
    dataset = table(log.parent, labels="truth.csv", **mapping)
    assert dataset.fingerprint == clean.fingerprint
    assert dataset.reading.unmatched_labels == 1


def test_a_changed_label_file_is_noticed(table, write):
    log = write("ts,src,dst,uid\n1,a,b,x\n2,a,b,y\n", "logs/log.csv")
    write("uid\nx\n", "logs/labels.csv")
    assert table(log.parent).reading.attack_events == 1
    write("uid\nx\ny\n", "logs/labels.csv")
    assert table(log.parent).reading.attack_events == 2


def test_of_a_zeek_folder_only_the_connections_are_read(table, write, clean):
    write(as_zeek(), "zeek/dns.log")
    dataset = table(write(as_zeek(), "zeek/conn.12:00:00-13:00:00.log").parent)
    assert dataset.fingerprint == clean.fingerprint
    assert "Files not read: dns.log." in dataset.rules.notes


def test_a_json_key_that_first_occurs_late_is_found(table, write, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 40_000)
    path = write('{"ts":1,"src":"a","dst":"b"}\n' * 3000 + '{"ts":1,"src":"a","dst":"b","label":"worm"}\n', "log.json")
    with pytest.raises(UserError, match=r"line 1: the label is empty.*\(empty\)"):
        table(path)
    assert table(path, benign="(empty)").reading.attack_events == 1


@pytest.mark.parametrize(("hosts", "candidates"), [(50, "all"), (50_000, "recent")])
def test_candidates_follow_the_size_of_the_graph(table, hosts, candidates):
    frame = pd.DataFrame({"ts": np.arange(hosts) % 3000, "src": np.arange(hosts), "dst": np.arange(hosts) // 2})
    dataset = table(frame)
    assert (dataset.roster.hosts, dataset.rules.candidates) == (hosts, candidates)
    if candidates == "recent":
        with pytest.raises(UserError, match="allows 2,000 hosts"):
            table(frame, candidates="all")


BAD_LOGS = {
    "empty": ("", {}, "is empty"),
    "blank": ("\n \n", {}, "only blank lines"),
    "header only": (as_csv([]), {}, "holds no events"),
    "cut gzip": (gzip.compress(as_csv().encode())[:-12], {}, "cut short.*again"),
    "cut parquet": (as_parquet()[:-12], {}, "cut short.*again"),
    "web page": (gzip.compress(b"<!DOCTYPE html><html>"), {}, "is a web page"),
    "workbook": (zipped("xl/workbook.xml", ""), {}, "Save the table as CSV"),
    "json array": ('[{"ts": 1}]', {}, "one JSON array"),
    "no usual name": (as_csv().replace("source", "origin"), {}, "line 1: .*dataset.source=.*origin"),
    "misspelt column": (as_csv(), {"label": "lable"}, "no column 'lable'.*dataset.label=label"),
    "misspelt feature": (as_csv(), {"features": "byte"}, "no column 'byte'.*dataset.features=bytes"),
    "twin columns": (as_csv().replace("port", "source"), {}, "2 columns are named 'source'"),
    "short row": (as_csv() + "5,a\n", {}, "line 6: 2 fields where 6"),
    "bad time": (as_csv().replace(str(T + 20), "noon"), {}, "line 4: the time 'noon'"),
    "stray time": (as_csv().replace(str(T + 20), "0"), {}, "1970-01-01.*line 4.*dataset.start"),
    "no host": (as_csv().replace(",c,a", ",,a"), {}, "line 5: the source is empty"),
    "bad port": (as_csv().replace("8080", "http"), {}, "line 3: the port 'http'"),
    "bad number": (as_csv().replace("50.5", "2 MB"), {}, "line 3: .*bytes '2 MB'"),
    "thousands": (as_csv(delimiter=";").replace(";100", ";1.000").replace("50.5", "50,5"), {}, "line 2: .*ambiguous"),
    "broken json": ("\n" + as_json_lines().replace('"Scan"}', '"Scan"'), {}, "line 3: .* not one JSON object"),
    "json after blanks": ("\n\n" + as_json_lines().replace("8080", "-1"), {}, "line 4: the port '-1'"),
    "wrong benign": (as_csv(), {"benign": "Good"}, "no row has the label 'Good'.*'benign', 'scan', 'worm'"),
    "benign without labels": (as_csv().replace("label", "x"), {"benign": "Benign"}, "dataset.label="),
    "doubtful label": (as_csv().replace("Worm", "Unknown"), {}, "line 5: .*'Unknown' may or may not.*dataset.benign"),
    "unusual benign": (as_csv().replace("Benign", "Gut"), {}, "dataset.benign=.*'gut'"),
}


@pytest.mark.parametrize("case", BAD_LOGS)
def test_bad_input_names_the_file_the_place_and_the_cure(table, write, case):
    content, mapping, message = BAD_LOGS[case]
    with pytest.raises(UserError, match=message) as error:
        table(write(content), **mapping)
    assert "log.csv" in str(error.value)


def test_a_file_without_labels_among_labelled_ones_is_refused(table, write):
    write(as_csv(), "logs/a.csv")
    with pytest.raises(UserError, match=re.escape("b.csv, line 1: no label column")):
        table(write("ts,src,dst\n1,a,b\n", "logs/b.csv").parent)


row = st.tuples(
    st.integers(T, T + 1500),
    *[st.sampled_from("abcd")] * 2,
    st.sampled_from([None, 22, 80, 50_000]),
    st.none() | st.floats(0, 1e6).map(lambda size: round(size, 3)),
    st.sampled_from(["benign", "attack"]),
)


@settings(max_examples=15)
@given(rows=st.lists(row, min_size=3, max_size=25), random=st.randoms(use_true_random=False))
def test_row_order_and_the_split_into_files_never_change_a_graph(tmp_path_factory, rows, random):
    folder = tmp_path_factory.mktemp("split")
    table = opener("table", folder / "workspace")
    (folder / "whole.csv").write_text(as_csv(rows))
    (folder / "parts").mkdir()
    rows = random.sample(rows, len(rows))
    first, second = sorted(random.sample(range(1, len(rows)), 2))
    (folder / "parts/a.csv").write_text(as_csv([row[::-1] for row in rows[:first]], NAMES[::-1]))
    (folder / "parts/b.jsonl").write_text(
        "\n".join(json.dumps(dict(zip(NAMES, row, strict=True))) for row in rows[first:second])
    )
    pd.DataFrame(rows[second:], columns=NAMES).to_parquet(folder / "parts/c.parquet")
    whole, parts = table(folder / "whole.csv"), table(folder / "parts")
    assert (edges_by_name(whole), attacks_by_name(whole)) == (edges_by_name(parts), attacks_by_name(parts))
    assert whole.fingerprint == parts.fingerprint


def test_the_iot23_capture_needs_no_settings(table, shared_data):
    dataset = table(shared_data / "iot23")
    assert (dataset.reading.events, dataset.roster.hosts, dataset.reading.attack_events) == (23_145, 49, 21_222)
    mapping = {"time": "ts", "source": "id.orig_h", "destination": "id.resp_h", "label": "label", "benign": "Benign"}
    assert table(shared_data / "iot23/capture-34-1.csv.gz", **mapping, window=300).fingerprint == dataset.fingerprint
