"""The data-set contract and the cache, through the smallest adapter."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.datasets import names, store
from benchmark.datasets.errors import UserError
from benchmark.datasets.grouping import sort_order
from benchmark.datasets.layout import Layout
from benchmark.datasets.opening import open_dataset
from benchmark.datasets.schema import HOST, Relation
from benchmark.datasets.source import Source
from tests.datasets.by_name import attacks_by_name, edges_by_name

LOG = "time,source,destination,attack\n0,b,a,true\n10,b,a,false\n650,a,c,false\n"


class Minimal(Source):
    reads = 0

    def events(self):
        Minimal.reads += 1
        yield pl.read_csv(self.path)


class Dying(Minimal):
    def events(self):
        if "DIE_WHILE_WRITING" in os.environ:
            np.savez = lambda *_, **__: os._exit(9)
        yield from super().events()


class Summing(Minimal):
    def layout(self):
        return Layout(sums=("size",))


class TwoLevels(Minimal):
    def layout(self):
        relations = Relation(HOST, "talks", HOST, forecast=False), Relation(HOST, "does", "behavior")
        return Layout(relations, owned="behavior", transitions="then")


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    Minimal.reads = 0
    return tmp_path / "log.csv"


def read(log, source=Minimal, **settings):
    return open_dataset("own", source, log, source.Settings(**settings), "strict", log.parent / "workspace")


def test_one_method_makes_a_data_set(log):
    dataset = read(log)
    assert edges_by_name(dataset) == {(0, "b", "connects", "a"): (2,), (2, "a", "connects", "c"): (1,)}
    assert attacks_by_name(dataset) == {(0, "b", "a"): 1}
    assert (dataset.origin, dataset.rules.cuts, dataset.rules.candidates) == ("own", (1, 2, 3), "all")


def test_owned_nodes_and_their_transitions(log):
    rows = ["2.5,a,read,does,true", "1,a,open,does,false", "2.5,a,read,does,false", "2,b,open,does,false"]
    rows += ["3,a,open,does,false", "2,a,c,talks,true", "300,a,read,does,false"]
    log.write_text("\n".join(["time,source,destination,relation,attack", *rows]))
    dataset = read(log, TwoLevels)
    assert dataset.roster.names == ("a", "b", "c", "a/open", "a/read", "b/open", "b/read")
    assert dataset.roster.owners.tolist() == [-1, -1, -1, 0, 0, 1, 1]
    assert {edge: events for edge, (events,) in edges_by_name(dataset).items()} == {
        (0, "a", "talks", "c"): 1,
        (0, "a", "does", "a/open"): 2,
        (0, "a", "does", "a/read"): 2,
        (0, "b", "does", "b/open"): 1,
        (0, "a/open", "then", "a/read"): 1,
        (0, "a/read", "then", "a/read"): 1,
        (0, "a/read", "then", "a/open"): 1,
        (1, "a", "does", "a/read"): 1,
    }
    assert attacks_by_name(dataset) == {(0, "a", "a/read"): 1}


def test_sums_do_not_depend_on_the_order_of_rows(log):
    sizes = ["1e15", "0.01", "-1e15", "inf", "NaN"]
    for order in (sizes, sizes[::-1]):
        log.write_text("time,source,destination,size\n" + "".join(f"0,a,b,{size}\n" for size in order))
        assert read(log, Summing).windows[0].edge_features.tolist() == [[5, np.float32(0.01)]]


def test_an_accent_is_the_same_in_both_unicode_forms(log):
    log.write_text("time,source,destination\n0,caf\u00e9,b\n0,cafe\u0301,b\n", encoding="utf-8")
    assert edges_by_name(read(log)) == {(0, "caf\u00e9", "connects", "b"): (2,)}


def test_a_missing_column_is_named(log):
    with pytest.raises(UserError, match="lack the column 'size'"):
        read(log, Summing)


def test_limits(log, monkeypatch):
    log.write_text(LOG + "1500000000,a,b,false\n")
    with pytest.raises(UserError, match="5,000,001 windows of 300 s, and the limit is 200,000"):
        read(log)
    with pytest.raises(UserError, match="silence of more than 5 years"):
        read(log, window=86_400)
    monkeypatch.setattr(names, "MOST_HOSTS", 2)
    with pytest.raises(UserError, match="more than 2 hosts"):
        read(log, end="1000")


def test_the_cache_is_used_until_settings_or_format_change(log, monkeypatch):
    first = read(log)
    assert (read(log).fingerprint, Minimal.reads) == (first.fingerprint, 1)
    assert (len(read(log, window=600)), Minimal.reads) == (2, 2)
    monkeypatch.setattr(store, "FORMAT_VERSION", 0)
    assert (read(log).fingerprint, Minimal.reads) == (first.fingerprint, 3)


def test_an_edit_that_keeps_size_and_date_is_noticed(log):
    read(log)
    before = log.stat()
    log.write_text(LOG.replace("a,c", "a,d"))
    os.utime(log, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read(log).roster.names == ("a", "b", "d")
    assert len(list(log.parent.rglob("dataset.json"))) == 1


def test_a_log_that_grows_while_it_is_read_is_not_cached(log):
    class Growing(Minimal):
        def events(self):
            yield from super().events()
            log.write_text(LOG + "700,a,b,false\n")

    with pytest.raises(UserError, match="changed while"):
        read(log, Growing)


def test_a_damaged_cache_is_built_again(log):
    edges = edges_by_name(read(log))
    next(log.parent.rglob("edge_features.bin")).write_bytes(b"1")
    assert edges_by_name(read(log)) == edges


def test_a_killed_preparation_leaves_nothing_that_looks_whole(log):
    code = f"from tests.datasets.test_builder import *; read(Path({str(log)!r}), Dying)"
    environment = {**os.environ, "DIE_WHILE_WRITING": "1"}
    assert subprocess.run([sys.executable, "-c", code], env=environment, cwd=Path(__file__).parents[2]).returncode == 9
    assert list(log.parent.rglob("unfinished/*.bin"))
    assert (read(log, Dying).reading.events, Minimal.reads) == (3, 1)
    assert not list(log.parent.rglob("unfinished"))


def test_concurrent_preparations_read_once(log):
    with ThreadPoolExecutor(4) as pool:
        assert len({dataset.fingerprint for dataset in pool.map(read, [log] * 4)}) == 1
    assert Minimal.reads == 1


def test_many_windows_need_few_files_and_pickle_small(log):
    log.write_text("time,source,destination\n" + "".join(f"{i},a,h{j}\n" for i in range(2000) for j in range(10)))
    dataset = read(log, window=1)
    before = len(psutil.Process().open_files())
    windows = list(dataset.windows)
    assert len(psutil.Process().open_files()) <= before
    pickled = pickle.dumps(dataset.windows)
    assert len(pickled) < 20 * len(windows)
    assert pickle.loads(pickled)[-1].destination.tolist() == list(range(1, 11))


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(-2, 2), st.integers(-(2**61), 2**61), st.integers(0, 2**40)), max_size=30))
def test_sorting_by_packed_keys_agrees_with_lexsort(rows):
    keys = list(np.array(rows, np.int64).reshape(-1, 3).T)
    assert sort_order(keys).tolist() == np.lexsort(keys[::-1]).tolist()
