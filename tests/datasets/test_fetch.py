import gzip
import hashlib
import io
import json
import random
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from typer.testing import CliRunner

from benchmark.cli.data import app
from benchmark.datasets.errors import UserError
from benchmark.datasets.fetch import Download, RemoteFile, fetch


def auth_log(seed):
    draw = random.Random(seed).randrange
    lines = (f"{t},U{draw(999)}@D,U1@D,C{draw(999)},C{draw(999)},NTLM,Network,LogOn,Success\n" for t in range(1, 2001))
    return gzip.compress(("1,U1@D,U1@D,C1,C2,NTLM,Network,LogOn,Success\n" + "".join(lines)).encode())


def zipped(text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("monday.csv", text)
    return buffer.getvalue()


AUTH, RED_TEAM = auth_log(0), gzip.compress(b"1,U1@D,C1,C2\n")


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.removeprefix("/data/")
        if name not in server.files:
            return self.send_error(404)
        body = server.files[name]
        tag = f'"{hashlib.md5(body).hexdigest()}"'
        ranged = server.ranges and self.headers["Range"] and self.headers["If-Range"] == tag
        start = int(self.headers["Range"][6:-1]) if ranged else 0
        server.served.append((name, start))
        if start >= len(body):
            return self.send_error(416)
        self.send_response(206 if ranged else 200)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        return self.wfile.write(body[start : server.cut_at.pop(name, None)])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files = {"auth.txt.gz": AUTH, "redteam.txt.gz": RED_TEAM}
        server.cut_at, server.served, server.ranges = {}, [], True
        server.url = f"http://127.0.0.1:{server.server_port}/data"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def data(workspace, *arguments):
    return CliRunner().invoke(app, [*arguments, "--workspace", str(workspace)], catch_exceptions=False)


@pytest.mark.parametrize("ending", ["", "/", "/auth.txt.gz"])
def test_fetched_files_are_read_without_naming_them(server, tmp_path, ending):
    data(tmp_path, "fetch", "lanl", "--url", server.url + ending)
    info = json.loads(data(tmp_path, "info", "lanl", "--json").stdout)
    assert (info["events"], info["attack_events"]) == (2001, 1)

    data(tmp_path, "fetch", "lanl", "--url", server.url)
    assert len(server.served) == 2


@pytest.mark.parametrize(("ranges", "changed", "start"), [(True, False, 5000), (False, False, 0), (True, True, 0)])
def test_an_interrupted_download_resumes_if_the_server_still_has_the_file(server, tmp_path, ranges, changed, start):
    server.cut_at["auth.txt.gz"], server.ranges = 5000, ranges
    with pytest.raises(UserError, match=r"closed after 5,000 .* again to resume"):
        data(tmp_path, "fetch", "lanl", "--url", server.url)
    assert not (tmp_path / "downloads/lanl/auth.txt.gz").exists()

    if changed:
        server.files["auth.txt.gz"] = auth_log(1)
    data(tmp_path, "fetch", "lanl", "--url", server.url)
    assert server.served[-1] == ("auth.txt.gz", start)
    assert (tmp_path / "downloads/lanl/auth.txt.gz").read_bytes() == server.files["auth.txt.gz"]


def test_a_download_stopped_during_its_check_is_not_sent_again(server, tmp_path):
    def stop_when_checking(step, *_):
        if step.startswith("checking"):
            raise KeyboardInterrupt

    download = Download(server.url, (RemoteFile("auth.txt.gz", columns=9),))
    with pytest.raises(KeyboardInterrupt):
        fetch(download, tmp_path / "lanl", None, stop_when_checking)
    fetch(download, tmp_path / "lanl", None, lambda *_: None)
    assert server.served[-1] == ("auth.txt.gz", len(AUTH))
    assert (tmp_path / "lanl/auth.txt.gz").read_bytes() == AUTH


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"<!DOCTYPE html><p>Link expired</p>", "is a web page"),
        (AUTH[:-100], "is damaged"),
        (AUTH[:3000] + bytes(20) + AUTH[3020:], "is damaged"),
        (gzip.compress(b"1,U1,C1\n"), "3 columns and not 9"),
        (None, "answered 404"),
    ],
    ids=["page", "short", "changed", "other release", "absent"],
)
def test_a_wrong_download_never_reaches_the_readers(server, tmp_path, body, message):
    server.files = {"redteam.txt.gz": RED_TEAM} | ({"auth.txt.gz": body} if body else {})
    with pytest.raises(UserError, match=message):
        data(tmp_path, "fetch", "lanl", "--url", server.url)
    assert not list(tmp_path.rglob("auth*"))


def test_the_published_checksum_is_required_of_the_publisher_and_reported_of_a_mirror(server, tmp_path):
    published = zipped("published")
    download = Download(server.url, (RemoteFile("week.zip", sha256=hashlib.sha256(published).hexdigest()),))
    server.files["week.zip"] = published
    assert fetch(download, tmp_path / "a", None, lambda *_: None) == []

    server.files["week.zip"] = zipped("packed again")
    with pytest.raises(UserError, match="another SHA-256"):
        fetch(download, tmp_path / "b", None, lambda *_: None)
    assert "SHA-256" in fetch(download, tmp_path / "b", server.url, lambda *_: None)[0]


def test_a_scenario_shares_the_download_of_the_week(server, tmp_path):
    server.files["copy.zip"] = zipped("a,b")
    result = data(tmp_path, "fetch", "cicids2017-wednesday", "--url", server.url + "/copy.zip")
    assert (tmp_path / "downloads/cicids2017/CICIDS2017_improved.zip").exists()
    assert "SHA-256" in result.stderr


def test_optc_names_the_folders_to_take(tmp_path):
    assert "23Sep19-red" in data(tmp_path, "fetch", "optc").stdout


def test_a_mirror_must_be_a_web_address(tmp_path):
    with pytest.raises(UserError, match="use --data"):
        data(tmp_path, "fetch", "lanl", "--url", str(tmp_path))
