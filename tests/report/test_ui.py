"""`benchmark ui` in a real browser."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from benchmark.datasets.errors import UserError
from tests.core.support import command

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE = 120


def listening(process):
    family = [process, *process.children(recursive=True)]
    return {c.laddr for each in family for c in each.net_connections() if c.status == psutil.CONN_LISTEN}


@pytest.fixture
def served(report, workspace):
    """The server's address, and the first link that the command prints."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = [sys.executable, "-m", "benchmark", "ui", "--port", str(port), "--workspace", workspace]
    with psutil.Popen(arguments, stdout=subprocess.PIPE, text=True, start_new_session=True) as server:
        try:
            link = next(line.strip() for line in server.stdout if "http://" in line)
            deadline = time.monotonic() + PATIENCE
            while not listening(server):
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.3)
            assert listening(server) == {("127.0.0.1", port)}
            yield f"http://127.0.0.1:{port}/", link
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
def test_two_models_are_compared_without_any_set_up(served, runs):
    playwright = pytest.importorskip("playwright.sync_api")
    address, link = served
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        context = browser.new_context(viewport={"width": 1900, "height": 1000}, service_workers="block")
        context.route(lambda url: not url.startswith(address), lambda route: route.abort())
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.goto(link)
        page.get_by_role("columnheader", name="edge_ap").first.wait_for()
        for model in ("persistence", "random"):
            row = page.get_by_role("row").filter(has=page.get_by_role("link", name=model, exact=True))
            row.get_by_role("checkbox").first.check()
        page.get_by_role("button", name="Compare", exact=True).click()
        page.get_by_text("Comparing 2 Runs").first.wait_for()
        # The metrics' names and their values are two grids, side by side.
        page.get_by_role("link", name="edge_ap_std").wait_for()
        names, values = (page.get_by_role("grid").all()[index].inner_text().split() for index in (-2, -1))

    means = [sum(run["metrics"]["edge_ap"] for run in runs if run["model"] == m) / 2 for m in ("random", "persistence")]
    row = 2 * names.index("edge_ap")
    assert sorted(map(float, values[row : row + 2])) == pytest.approx(means, abs=1e-3)


def test_a_port_in_use_is_named(runs, workspace):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="Choose another with --port"):
        command("ui", "--port", taken.getsockname()[1], "--workspace", workspace)
