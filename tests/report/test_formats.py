import csv
import io
import shutil
import subprocess
from html import escape

import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from benchmark.datasets.errors import UserError
from benchmark.report.canvas import Palette, rendered
from benchmark.report.document import Cell, Chapter, Plot, Section, Table
from benchmark.report.folder import write_folder
from benchmark.report.page import Page
from benchmark.report.table_formats import as_csv, as_markdown

NAMES = ["<script>alert(1)</script>", "=1+1", "@A1", r"\input{x} 50% a_b & $^#~", "[2cm] *a* | `b`", "a--b", "主机 é"]
ROWS = [[Cell(name), Cell.over_seeds([-0.25, -0.75])] for name in NAMES]
TABLE = Table("hosts", "Hosts", ["Host", "AP"], ROWS, NAMES[3])
SECTION = Section(f"log {NAMES[0]} {NAMES[3]}", ["Partial data"], [NAMES[0], TABLE], [NAMES[0]])


@pytest.fixture(scope="module")
def files():
    return Page([Chapter("Data", [SECTION])], Palette([]), 1).files


def test_names_stay_text_in_html(files):
    page = files["report.html"].decode()
    assert "<script" not in page
    assert all(escape(name) in page for name in NAMES)


def test_names_stay_text_in_markdown():
    html = MarkdownIt().enable("table").render(as_markdown(TABLE, SECTION))
    assert all(f"<td>{escape(name)}</td>" in html for name in NAMES)


def test_csv_holds_numbers_and_no_formula():
    rows = list(csv.DictReader(io.StringIO(as_csv(TABLE, SECTION))))
    assert [row["Host"] for row in rows] == [NAMES[0], "'=1+1", "'@A1", *NAMES[3:]]
    assert (float(rows[0]["AP"]), float(rows[0]["AP sd"])) == pytest.approx((-0.5, 0.125**0.5))


def test_every_table_file_and_figure_is_marked(files):
    assert all(b"Partial data" in text for name, text in files.items() if name != "tables/all.tex")
    figure = Figure()
    assert rendered(Plot("plot", r"$\broken{$", lambda: figure), SECTION)["pdf"].startswith(b"%PDF")
    assert "PARTIAL DATA" in figure.get_suptitle()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_whatever_the_names(files, tmp_path):
    write_folder(tmp_path, files)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path / "tables", capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout


def test_a_report_replaces_its_own_files_and_no_others(tmp_path):
    write_folder(tmp_path, {"report.html": b"1", "tables/old.csv": b"1"})
    (tmp_path / "tables" / "mine.csv").write_text("mine")
    write_folder(tmp_path, {"report.html": b"2", "tables/new.csv": b"2"})
    assert sorted(path.name for path in (tmp_path / "tables").iterdir()) == ["mine.csv", "new.csv"]
    with pytest.raises(UserError, match="not from an earlier report"):
        write_folder(tmp_path, {"report.html": b"3", "tables/mine.csv": b"3"})
    assert (tmp_path / "tables" / "mine.csv").read_text() == "mine"
    assert (tmp_path / "report.html").read_text() == "2"
