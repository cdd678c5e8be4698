"""Sections for studies and published figures. The records file the fixture's runs as each kind of study would."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

from benchmark.report.board_tables import results
from benchmark.report.boards import boards_of
from benchmark.report.canvas import Palette
from benchmark.report.document import Plot, Table
from benchmark.report.runs import contenders
from benchmark.report.sections import results_section
from benchmark.report.standings import Standings
from benchmark.report.study_sections import study_section
from benchmark.store import Store
from benchmark.study_records import Member, StudyRecord

FACTORS = {
    "ablation": lambda run: {"variant": "full" if run["model"] == "persistence" else "no-history"},
    "sensitivity": lambda run: {"history": 6 + 6 * run["seed"]},
    "tune": lambda run: {"role": "trial", "trial": run["seed"]},
    "cross-host": lambda run: {"variant": run["model"], "mask": run["seed"]},
    "cross-scenario": lambda run: {"variant": run["model"], "source": "other"},
    "label-delay": lambda run: {"label_delay": ["never", 48][run["seed"]]},
    "efficiency": lambda run: {},
}


@pytest.fixture(scope="module")
def stored(runs, workspace):
    store = Store(workspace)
    return store, {run.info.run_id: run for run in store.runs(role="run")}


def section_of(kind, runs, stored):
    store, by_id = stored
    costs = {"inference_ms": 2.5, "train_memory_mb": 40.0}
    models = {"random": "persistence"} if kind == "ablation" else {}
    members = [
        Member(
            r["run_id"],
            "table",
            models.get(r["model"], r["model"]),
            r["seed"],
            FACTORS[kind](r),
            by_id[r["run_id"]].data.metrics | costs,
        )
        for r in runs
    ]
    return study_section(StudyRecord(kind, kind, kind, members, [], [], {"defaults": {}}), by_id, store, Palette([]))


def drawn(ax):
    return [y for line in ax.lines for y in line.get_ydata() if np.isfinite(y)] + [
        bar.get_width() for bar in ax.patches
    ]


@pytest.mark.parametrize("kind", FACTORS)
def test_every_kind_has_figures_without_an_empty_panel(kind, runs, stored):
    figures = [part.draw() for part in section_of(kind, runs, stored).parts if isinstance(part, Plot)]
    assert figures
    assert all(drawn(ax) for figure in figures for ax in figure.axes)


def test_a_board_with_the_edge_task_alone_has_one_column_of_panels(stored):
    store, by_id = stored
    (board,) = boards_of(contenders(by_id.values()))
    sheets = {
        name: [
            replace(s, rankings={"edge": s.rankings["edge"]}, top={"edge": s.top["edge"]}) for s in each.sheets(store)
        ]
        for name, each in board.contenders.items()
    }
    parts = results_section(Standings.of(board, sheets), sheets, Palette([])).parts
    assert not [part.name for part in parts if "node" in part.name]
    assert [len(part.draw().axes) for part in parts if isinstance(part, Plot)] == [1, 3]


def test_delays_are_in_order_and_the_points_are_the_runs(runs, stored):
    (plot,) = section_of("label-delay", runs, stored).parts
    edges = plot.draw().axes[0]
    assert [label.get_text() for label in edges.get_xticklabels()] == ["48", "never"]
    assert set(drawn(edges)) == {run["metrics"]["edge_ap"] for run in runs}


def test_an_ablation_is_tested_against_the_full_model(runs, stored):
    (table,) = (part for part in section_of("ablation", runs, stored).parts if isinstance(part, Table))
    assert [table.rows[0][column].text for column in (0, 1, -1)] == ["edge", "no-history", "worse"]


@pytest.mark.parametrize(
    ("protocol", "origin", "published"),
    [
        ("strict", "whole", []),
        ("paper", "whole", [("ac-ode, published", "0.039")]),
        ("paper", "partial", [("ac-ode, published (not comparable)", "0.039")]),
        ("paper", "simulated", [("ac-ode, published (not comparable)", "0.039")]),
    ],
)
def test_published_figures_are_comparable_only_with_the_whole_release(protocol, origin, published, stored):
    store, by_id = stored
    as_lanl = deepcopy(list(by_id.values()))
    for run in as_lanl:
        run.data.params.update(dataset="lanl", protocol=protocol)
        run.data.tags.update(origin=origin, fallback_cuts="false")
    (board,) = boards_of(contenders(as_lanl))
    standings = Standings.of(board, {name: each.sheets(store) for name, each in board.contenders.items()})
    rows = [(row[0].text, row[1].text) for row in results(standings, "edge").rows]
    assert [row for row in rows if "published" in row[0]] == published
