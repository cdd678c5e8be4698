import csv
import re
import shutil
from html import escape
from pathlib import Path
from statistics import fmean

import pytest

from benchmark.datasets.errors import UserError
from benchmark.report.attachments import attach_figures
from benchmark.store import Store
from tests.core.support import command
from tests.report.conftest import ATTACKER


def test_verdicts_rest_on_the_stored_runs(report, runs):
    (board,) = report["leaderboards"]
    edges = board["metrics"]["edge_ap"]
    assert (edges["episodes"], edges["leader"], edges["best_floor"]) == (6, "persistence", "persistence")
    assert "It is better than random." in edges["summary"]
    for metric in ("edge_ap", "node_ap", "edge_onset_ap"):
        for row in board["metrics"][metric]["models"]:
            expected = fmean(run["metrics"][metric] for run in runs if run["model"] == row["model"])
            assert row["mean"] == pytest.approx(expected)
            assert row["interval"][0] <= row["mean"] <= row["interval"][1]
    assert edges["models"][1]["against_leader"]["verdict"] == "worse"


def test_the_page_stands_alone_and_every_part_has_its_files(report, workspace):
    folder = workspace / "report"
    page = Path(report["report"]).read_text()
    assert all(address.startswith(("data:", "#")) for address in re.findall(r'(?:src|href)="([^"]*)', page))
    assert escape(ATTACKER) in page
    assert ATTACKER not in page
    for tag, place, suffixes in (("details", "tables", ("md", "csv", "tex")), ("figure", "figures", ("png", "pdf"))):
        names = re.findall(rf'<{tag} [^>]*id="([^"]+)"', page)
        assert len(names) >= 3
        assert all((folder / place / f"{name}.{suffix}").stat().st_size for name in names for suffix in suffixes)
    (table,) = folder.glob("tables/edge-leaderboard-*.csv")
    means = [row["mean"] for row in report["leaderboards"][0]["metrics"]["edge_ap"]["models"]]
    assert [float(row["AP"]) for row in csv.DictReader(table.read_text().splitlines())] == pytest.approx(means)


def test_the_latest_figures_are_attached_to_one_run(report, workspace):
    store, folder = Store(workspace), workspace / "report"
    figures = sorted(f"figures/{path.name}" for path in folder.glob("figures/*.png"))
    for expected in (figures, figures[:1]):
        (run,) = store.runs(role="report")
        assert sorted(file.path for file in store.client.list_artifacts(run.info.run_id, "figures")) == expected
        attach_figures(store, folder, {run.info.experiment_id: figures[:1]})


def test_a_copied_workspace_keeps_to_itself(report, workspace, tmp_path):
    copy = Store(shutil.copytree(workspace, tmp_path / "copy"))
    places = [run.info.artifact_uri for run in copy.runs()]
    places += [copy.client.get_experiment(run.info.experiment_id).artifact_location for run in copy.runs()]
    assert places
    assert all(place.startswith(copy.artifacts.as_uri()) for place in places)


def test_a_missing_workspace_is_named_and_not_made(tmp_path):
    with pytest.raises(UserError, match="no workspace"):
        command("report", "--workspace", tmp_path / "typo")
    assert not (tmp_path / "typo").exists()
