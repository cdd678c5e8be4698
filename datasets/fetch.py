"""Download a public data set: resumable, and checked before a reader can see it."""

import hashlib
import http.client
import json
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from filelock import FileLock

from benchmark.datasets.errors import UserError
from benchmark.datasets.files import find_files

BLOCK = 1 << 20
TIMEOUT_SECONDS = 60

OnProgress = Callable[[str, int, int | None], None]
"""Takes what is being done, the bytes done and the bytes in all."""


@dataclass(frozen=True)
class RemoteFile:
    name: str
    columns: int | None = None
    """The fields in a line of a gzipped log, which tell it from other releases with the same file names."""
    sha256: str | None = None


@dataclass(frozen=True)
class Download:
    address: str
    """The folder that holds the files."""
    files: tuple[RemoteFile, ...]


DOWNLOADS = {
    "lanl": Download(
        "https://lanl.ma.ic.ac.uk/data/cyber1/",
        (RemoteFile("redteam.txt.gz", columns=4), RemoteFile("auth.txt.gz", columns=9)),
    ),
    "cicids2017": Download(
        "https://intrusion-detection.distrinet-research.be/CNS2022/Datasets/",
        (
            RemoteFile(
                "CICIDS2017_improved.zip", sha256="97fdb91d339e2d8cf5627f981b831e5e7e400b981c58181c451a38fd03c48883"
            ),
        ),
    ),
}


def fetch(download: Download, folder: Path, mirror: str | None, on_progress: OnProgress) -> list[str]:
    """Bring the files that `folder` lacks. Returns warnings."""
    address = mirror or download.address
    if not address.lower().startswith(("http://", "https://")):
        raise UserError(f"--url must start with http:// or https://, and {address!r} does not. For a path, use --data.")
    unfinished = folder.with_name(f".{folder.name}.unfinished")
    unfinished.mkdir(parents=True, exist_ok=True)
    warnings = []
    with FileLock(unfinished / "lock"):
        for file in download.files:
            if (folder / file.name).exists():
                continue
            url, part = _url_of(file, download, address), unfinished / file.name
            _receive(url, part, on_progress)
            fault = _fault(file, part, on_progress)
            if not fault and file.sha256 and _sha256(part) != file.sha256:
                if mirror:
                    warnings.append(f"{file.name} is a sound archive, but its SHA-256 is not the published release's.")
                else:
                    fault = "has another SHA-256 than the published release"
            _version_file(part).unlink()
            if fault:
                part.unlink()
                raise UserError(
                    f"The file from {url} {fault}, so it was discarded. Try again, or name a mirror with --url."
                )
            folder.mkdir(exist_ok=True)
            part.rename(folder / file.name)
    return warnings


def _url_of(file: RemoteFile, download: Download, address: str) -> str:
    """A mirror is named by its folder, or by one of the files in it."""
    parts = urlsplit(address)
    parent, _, last = parts.path.rpartition("/")
    if len(download.files) == 1 and last.endswith(Path(file.name).suffix):
        return address
    is_file = any(last == other.name for other in download.files)
    return parts._replace(path=f"{parent if is_file else parts.path.rstrip('/')}/{file.name}").geturl()


def _version_file(part: Path) -> Path:
    return part.with_name(part.name + ".version")


def _receive(url: str, part: Path, on_progress: OnProgress) -> None:
    """Complete `part`, from where it stopped if the server can and still has the same file."""
    headers = {}
    if part.exists() and _version_file(part).exists():
        headers = {"Range": f"bytes={part.stat().st_size}-"} | json.loads(_version_file(part).read_text())
    try:
        with urlopen(Request(url, headers=headers), timeout=TIMEOUT_SECONDS) as response:
            resumed = response.status == HTTPStatus.PARTIAL_CONTENT
            with part.open("ab" if resumed else "wb") as file:
                version = response.headers["ETag"] or response.headers["Last-Modified"]
                _version_file(part).write_text(json.dumps({"If-Range": version} if version else {}))
                total = None if response.length is None else file.tell() + response.length
                while block := response.read1(BLOCK):
                    file.write(block)
                    on_progress(part.name, file.tell(), total)
                if total is not None and file.tell() < total:
                    raise ConnectionError(f"the connection closed after {file.tell():,} of {total:,} bytes")
    except HTTPError as error:
        error.close()
        # A range that starts at the end means that everything is here, which the check then confirms.
        if error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE or not headers:
            raise UserError(f"{url} answered {error.code} {error.reason}. Name a mirror with --url.") from None
    except (OSError, http.client.HTTPException) as error:
        raise UserError(
            f"Could not download {url}: {getattr(error, 'reason', error)}. "
            "Run the command again to resume, or name a mirror with --url."
        ) from None


def _fault(file: RemoteFile, part: Path, on_progress: OnProgress) -> str | None:
    """What is wrong with a download, found by unpacking all of it as a reader would."""
    with part.open("rb") as raw:
        if raw.read(512).lstrip().startswith(b"<"):
            return "is a web page, such as a form or an expired link"
    try:
        for log in find_files(part):
            if file.columns and (columns := log.head()[0].count(",") + 1) != file.columns:
                return f"has {columns} columns and not {file.columns}: it is another release"
            with log.open() as content:
                unpacked = 0
                while block := content.read(BLOCK):
                    unpacked += len(block)
                    on_progress(f"checking {file.name}", unpacked, None)
    except UserError:
        return "is damaged or cut short"
    return None


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
