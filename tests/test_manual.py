"""The manual's commands and snippets run, on small stand-ins for the logs that they name and with one short epoch."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import typer

from benchmark import plugins
from benchmark.cli.main import app
from benchmark.config import gather
from benchmark.datasets import demo
from benchmark.datasets.simulation.simulate import simulate
from benchmark.store import Store
from tests.core.support import command, event_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# (\w+\.(?:py|yaml))\n")
# These need the internet, a cluster or a person. They are only parsed here; other tests run them on loopback.
ONLY_PARSED = re.compile(r"fetch (lanl|cicids)|benchmark ui|--scheduler|--storage|dask_jobqueue")
SHORTER = {
    "--models all": "--models gcn-gru,persistence",
    "--trials 10": "--trials 2",
    "201-225": "1-4",
    "table sim-log": "table sim-log --set hosts=10 --set windows=40 --set events=2000",
    "--set hosts=50": "--set hosts=6 --set events=5000",
    "--data logs/cicids2017": "--data logs/cicids2017 --models gcn-gru",
}


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    simulate("lanl", folder / "workspace/downloads/lanl", {"hosts": 20, "windows": 50, "events": 3000})
    simulate("cicids2017", folder / "logs/cicids2017", {"hosts": 8, "events": 8000})
    simulate("optc", folder / "optc", {"hosts": 6, "windows": 40, "events": 5000})
    shutil.make_archive(folder / "GeneratedLabelledFlows", "zip", folder / "logs/cicids2017")
    events = event_table()
    for name in ("march.csv", "conn.log.labeled", "events.csv"):
        events.to_csv(folder / name, index=False)
    events.assign(time=events.time + 30 * 86_400).to_csv(folder / "april.csv", index=False)
    events.rename(columns={"source": "client", "destination": "server"}).to_csv(folder / "firewall.csv", index=False)
    return folder


def run_line(line):
    for long, short in SHORTER.items():
        line = line.replace(long, short)
    if "RUN_ID" in line:
        line = line.replace("RUN_ID", next(Store(Path("workspace")).runs(role="run")).info.run_id)
    words = shlex.split(line, comments=True)[1:]
    if ONLY_PARSED.search(line):
        chosen = typer.main.get_command(app)
        while hasattr(chosen, "get_command"):
            chosen = chosen.get_command(None, words.pop(0))
        chosen.make_context("benchmark", words)
        return
    if words[0] in ("run", "study"):
        words += ["--epochs", "1", "--seeds", "1", "--jobs", "1"]
    result = command(*words)
    assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_page_works(page, stand_ins, monkeypatch):
    monkeypatch.chdir(stand_ins)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(demo, "SCENARIO", demo.SCENARIO | {"hosts": 10, "windows": 50, "events": 2000})
    if page.name == "report.md":
        monkeypatch.setenv("BENCHMARK_WORKSPACE", "few-runs")
        run_line("benchmark run --models persistence,random --dataset demo")
    names = {"__name__": "manual"}
    try:
        for language, text in BLOCK.findall(page.read_text()):
            if named := FILE_NAME.match(text):
                Path(named[1]).write_text(text)
            elif language == "yaml":
                Path("unnamed.yaml").write_text(text)
                assert gather(Path("unnamed.yaml")).runs()
            elif language == "python":
                code = compile(text, page.name, "exec")
                if not ONLY_PARSED.search(text):
                    exec(code, names)
            else:
                for line in text.replace("\\\n", " ").splitlines():
                    if line.startswith("benchmark "):
                        run_line(line)
    finally:
        for path in plugins.plugin_files():
            plugins._forget(path)
        if "mlflow" in names:
            names["mlflow"].set_tracking_uri(None)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
