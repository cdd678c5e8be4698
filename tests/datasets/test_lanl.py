import gzip
import shutil
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.datasets import files, tally
from benchmark.datasets.errors import UserError
from benchmark.splits import describe_split, split_targets
from tests.datasets.by_name import attacks_by_name, edges_by_name, opener

HEADER = "time,src_user,dst_user,src_computer,dst_computer,auth_type,logon_type,orientation,result"
AUTH = [
    "1,U1@D,U1@D,C1,C2,NTLM,Network,LogOn,Success",
    "1,U1@D,U1@D,C1,C2,NTLM,Network,LogOn,Success",
    "9,ANONYMOUS LOGON@C2,U1@D,C1,C2,Kerberos,Network,LogOn,Fail",
    "20,U2@D,U2@D,C2,C2,?,Network,LogOff,Success",
    "1799,U1@D,U1@D,C3,C2,?,?,TGS,Success",
    "3600,U1@D,U1@D,C2,C1,Negotiate,Service,LogOn,Success",
]
RED_TEAM = ["1,U1@D,C1,C2", "1,U1@D,C1,C2", "9,U9@D,C1,C2", "3600,U1@D,C2,C1"]


def text(lines):
    return "".join(f"{line}\n" for line in lines)


def write(folder, auth=AUTH, red_team=RED_TEAM, save=str.encode):
    folder.mkdir(exist_ok=True)
    (folder / "auth.txt").write_bytes(save(text(auth)))
    if red_team:
        (folder / "redteam.txt").write_bytes(save(text(red_team)))
    return folder


@pytest.fixture
def lanl(tmp_path):
    return opener("lanl", tmp_path / "workspace")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return opener("lanl", folder / "workspace")(write(folder / "log"))


def test_every_edge_node_and_label(clean):
    assert clean.schema.edge_features == (
        *("events", "successes", "failures", "users"),
        *("kerberos", "ntlm", "negotiate", "logons", "logoffs", "tickets"),
    )
    assert edges_by_name(clean) == {
        (0, "C1", "remote", "C2"): (3, 2, 1, 2, 1, 2, 0, 3, 0, 0),
        (0, "C2", "local", "C2"): (1, 1, 0, 1, 0, 0, 0, 0, 1, 0),
        (0, "C3", "remote", "C2"): (1, 1, 0, 1, 0, 0, 0, 0, 0, 1),
        (2, "C2", "remote", "C1"): (1, 1, 0, 1, 0, 0, 1, 1, 0, 0),
    }
    # In and out of: events, successes, failures, users, peers.
    assert clean.windows[0].node_features.tolist() == [
        [0, 3, 0, 2, 0, 1, 0, 2, 0, 1],
        [5, 1, 4, 1, 1, 0, 3, 1, 2, 0],
        [0, 1, 0, 1, 0, 0, 0, 1, 0, 1],
    ]
    assert len(clean.windows[1].nodes) == 0
    assert attacks_by_name(clean) == {(0, "C1", "C2"): 2, (2, "C2", "C1"): 1}
    assert (clean.reading.events, clean.reading.attack_events, clean.reading.unmatched_labels) == (6, 3, 1)
    assert clean.origin == "partial"


def test_a_window_is_a_dgl_heterograph(clean):
    graph = clean[0]
    assert [ends.tolist() for ends in graph.edges(etype="remote")] == [[0, 2], [1, 1]]
    assert graph.edges["remote"].data["attack_ratio"].tolist() == pytest.approx([2 / 3, 0])
    assert graph.nodes["host"].data["failures_in"].tolist() == [0, 1, 0]


def test_labels_change_no_feature(lanl, tmp_path, clean):
    unlabelled = lanl(write(tmp_path / "log", red_team=None))
    assert not unlabelled.reading.labelled
    assert unlabelled.roster.names == clean.roster.names
    assert edges_by_name(unlabelled) == edges_by_name(clean)
    assert np.array_equal(unlabelled.windows[0].node_features, clean.windows[0].node_features)
    assert unlabelled.fingerprint != clean.fingerprint


SAVED = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "tabs": lambda text: text.replace(",", "\t").encode(),
    "padding": lambda text: text.replace(",", " , ").encode(),
    "quotes": lambda text: ('"' + text.replace(",", '","').replace("\n", '"\n"')[:-1]).encode(),
    "blank rows": lambda text: ("\n" + text.replace("\n", "\n\n,,,\n")).encode(),
    "title": lambda text: ("Exported log\n\n" + text).encode(),
    "lower case": lambda text: text.lower().encode(),
    "no last line feed": lambda text: text.rstrip().encode(),
    "gzip under a plain name": lambda text: gzip.compress(text.encode()),
    "a byte that is not UTF-8": lambda text: text.replace("LOGON@", "LOGON\u2013@").encode("cp1252"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(lanl, tmp_path, clean, save):
    assert lanl(write(tmp_path / "log", save=save)).fingerprint == clean.fingerprint


def test_added_and_repeated_headers(lanl, tmp_path, clean):
    red_team = ["dst,src,user,time", *(",".join(reversed(line.split(","))) for line in RED_TEAM)]
    dataset = lanl(write(tmp_path / "log", [HEADER, *AUTH[:2], HEADER, "", *AUTH[2:]], red_team))
    assert dataset.fingerprint == clean.fingerprint
    assert dataset.reading.skipped == {"blank": 1, "repeated header": 1}


def test_a_file_an_archive_and_unpacked_copies(lanl, tmp_path, clean):
    folder = write(tmp_path / 'it\'s a "log" [1]')
    assert lanl(folder / "auth.txt").fingerprint == clean.fingerprint
    with zipfile.ZipFile(folder / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("cyber1/auth.txt.gz", gzip.compress(text(AUTH).encode()))
        archive.writestr("cyber1/redteam.txt", text(RED_TEAM))
    assert lanl(folder / "all.zip").fingerprint == clean.fingerprint
    assert lanl(folder).fingerprint == clean.fingerprint


BAD = {
    "empty": (b"", r"auth\.txt is empty\. Download"),
    "web page": (b"<!DOCTYPE html><html>Quota exceeded</html>", r"auth\.txt is a web page"),
    "cut gzip": (gzip.compress(text(AUTH).encode())[:-20], r"auth\.txt is cut short or damaged near byte \d+"),
    "UTF-16": (text(AUTH).encode("utf-16"), r"auth\.txt is not UTF-8"),
    "only a header": (HEADER, "holds no events"),
    "the 2014 data set": ("1,U1,C1\n1,U1,C2\n", r"auth\.txt is not the authentication log of LANL's 2015"),
    "short row": (text([*AUTH[:2], "5,U1@D,U1@D,C1", *AUTH]), r"auth\.txt, line 3: 4 fields where 9"),
    "short first row": (text(["5,U1@D,U1@D,C1", *AUTH]), r"auth\.txt, line 1: 4 fields where 9"),
    "first row without its time": (text(["x" + AUTH[0], *AUTH]), r"auth\.txt, line 1: the time 'x1'"),
    "long and short row": (text([AUTH[0], AUTH[0] + ",x", AUTH[0].rpartition(",")[0]]), "line 2: 10 fields where 9"),
    "bad time": (text([*AUTH, "", "soon" + AUTH[0][1:]]), r"line 8: the time 'soon' is not a plain number"),
    "no host": (text([*AUTH, AUTH[0].replace("C2", "")]), "line 7: the destination is empty"),
    "bad outcome": (text([*AUTH, AUTH[0][:-3]]), "line 7: the outcome 'Succ' is neither"),
    "open quote": (text([*AUTH, AUTH[0].replace("C1", '"C1'), *AUTH]), "line 7: a quote is never closed"),
    "long line": (text([*AUTH, "x" * (1 << 20) + AUTH[0]]), "line 7: longer than the limit"),
    "stray time": (text([*AUTH, "1500000000" + AUTH[0][1:]]), r"2017-07-14 .*auth\.txt, line 7\).*dataset\.end"),
}


@pytest.mark.parametrize(("content", "message"), BAD.values(), ids=BAD)
def test_bad_input_is_named(lanl, tmp_path, content, message):
    folder = write(tmp_path / "log")
    (folder / "auth.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(UserError, match=message):
        lanl(folder)
    assert not list((tmp_path / "workspace").rglob("*.bin"))


def test_line_numbers_hold_across_blocks(lanl, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 100)
    with pytest.raises(UserError, match="line 15: 2 fields"):
        lanl(write(tmp_path / "log", ["Title", HEADER, *AUTH, *AUTH, "4000,x"]))


def test_without_data_it_says_where_to_get_it(lanl, tmp_path, clean):
    with pytest.raises(UserError, match="benchmark data fetch lanl"):
        lanl(None)
    (tmp_path / "workspace" / "downloads").mkdir(parents=True)
    write(tmp_path / "workspace" / "downloads" / "lanl")
    assert lanl(None).fingerprint == clean.fingerprint


def test_simulated_files_are_marked(lanl, tmp_path):
    folder = write(tmp_path / "log")
    (folder / "SIMULATED.json").write_text("{}")
    assert lanl(folder).origin == lanl(folder / "auth.txt").origin == "simulated"
    assert lanl(Path(shutil.make_archive(tmp_path / "packed", "zip", folder))).origin == "simulated"


def test_a_workspace_inside_the_folder_is_not_read(tmp_path, clean):
    write(tmp_path)
    (tmp_path / "workspace").mkdir()
    write(tmp_path / "workspace" / "demo", AUTH[:1])
    assert opener("lanl", tmp_path / "workspace")(tmp_path).fingerprint == clean.fingerprint


hosts = st.sampled_from(["C1", "C2", "C10"])
events = st.tuples(st.integers(0, 9000), st.sampled_from("ABC"), hosts, hosts)


@settings(max_examples=15)
@given(st.lists(events, min_size=1, max_size=25), st.data())
def test_row_order_and_files_never_change_a_graph(tmp_path_factory, events, data):
    folder = tmp_path_factory.mktemp("order")
    lanl = opener("lanl", folder / "workspace")
    rows = [f"{time},{user},{user},{source},{to},NTLM,Network,LogOn,Success" for time, user, source, to in events]
    red_team = [",".join(map(str, events[0]))]
    whole = lanl(write(folder / "whole", rows, red_team))

    users = defaultdict(list)
    for time, user, source, to in events:
        users[time // 1800 - min(events)[0] // 1800, source, "local" if source == to else "remote", to].append(user)
    found = {edge: (features[0], features[3]) for edge, features in edges_by_name(whole).items()}
    assert found == {edge: (len(names), len(set(names))) for edge, names in users.items()}

    rows, cut = data.draw(st.permutations(rows)), data.draw(st.integers(1, len(rows)))
    parts = write(folder / "parts", rows[:cut], red_team)
    if rows[cut:]:
        (parts / "auth-2.txt.gz").write_bytes(gzip.compress(text(rows[cut:]).encode()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "BLOCK_BYTES", 150)
        patch.setattr(tally, "ROWS_AT_ONCE", 1)
        assert lanl(parts).fingerprint == whole.fingerprint


def samples(dataset):
    return [len(targets) for targets in split_targets(dataset).values()]


def test_58_days_are_scored_until_the_labels_end(lanl, tmp_path):
    dataset = lanl(write(tmp_path / "log", [*AUTH, f"{58 * 86_400 - 1}{AUTH[0][1:]}"]))
    assert (len(dataset), samples(dataset), dataset.rules.fallback_cuts) == (2784, [426, 192, 816], False)
    # No attack lies in validation or test, so the paper's choice of windows would leave nothing.
    assert samples(lanl(tmp_path / "log", "paper")) == [752, 524, 158]


def test_a_short_log_is_cut_by_share_under_both_protocols(lanl, tmp_path):
    folder = write(tmp_path / "log", [*AUTH, f"{99 * 1800}{AUTH[0][1:]}"])
    for protocol in ("strict", "paper"):
        dataset = lanl(folder, protocol)
        assert samples(dataset) == [54, 20, 20]
        assert dataset.rules.fallback_cuts
        assert "60/20/20" in dataset.rules.notes[0]


def test_the_real_sample(lanl, shared_data):
    dataset = lanl(shared_data / "lanl")
    assert (dataset.reading.events, dataset.roster.hosts, len(dataset)) == (99_434, 10_412, 384)
    assert (dataset.reading.attack_events, len(set(dataset.attacks.window))) == (50, 25)
    assert samples(dataset) == [224, 77, 77]
    assert describe_split(dataset, split_targets(dataset)["test"])["positive_edges"] == 4


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        ("strict", [(426, 51, 251, 303), (192, 20, 134, 157), (816, 58, 140, 201)]),
        ("paper", [(752, 104, 481, 592), (55, 11, 28, 39), (66, 14, 16, 30)]),
    ],
)
def test_the_real_attacks_give_the_protocols_counts(lanl, tmp_path, shared_data, protocol, expected):
    attacks = (shared_data / "lanl-facts" / "redteam_auth_rows.txt").read_text().splitlines()
    red_team = (shared_data / "lanl" / "redteam.txt").read_text().splitlines()
    dataset = lanl(write(tmp_path / "log", [AUTH[0], *attacks, f"{58 * 86_400 - 1}{AUTH[0][1:]}"], red_team), protocol)
    assert (dataset.reading.attack_events, dataset.reading.unmatched_labels) == (702, 14)
    splits = [describe_split(dataset, targets) for targets in split_targets(dataset).values()]
    keys = "samples", "attack_windows", "positive_edges", "positive_nodes"
    assert [tuple(split[key] for key in keys) for split in splits] == expected
