"""A log's files as they were downloaded: in a folder or a zip archive, plain or gzipped."""

import io
import zipfile
import zlib
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

import numpy as np
from isal import igzip, isal_zlib

from benchmark.datasets.errors import UserError
from benchmark.datasets.limits import LONGEST_LINE

SIMULATED_MARKER = "SIMULATED.json"
CACHE, CACHE_MARKER = "cache", "CACHEDIR.TAG"
BLOCK_BYTES = 16 << 20
HEAD_BYTES = 1 << 16

_GZIP_MAGIC = b"\x1f\x8b"
_UNFINISHED_DOWNLOADS = (".part", ".crdownload")
_gunzipped: Callable[[IO[bytes]], IO[bytes]] = igzip.open
# python-isal's stubs describe its error as an instance.
_DAMAGE: tuple[Any, ...] = (EOFError, igzip.BadGzipFile, isal_zlib.error, zlib.error, zipfile.BadZipFile)


@dataclass(frozen=True)
class Block:
    """Whole lines of a file, each with its line feed."""

    first_line: int
    """Counted from 1."""
    lines: int
    data: bytes


@dataclass(eq=False)
class LogFile:
    path: Path
    size: int
    """Bytes as stored, which for a member of an archive is after unzipping."""
    member: str | None = None
    """Its name within the zip archive at `path`."""
    done: int = field(default=0, init=False)
    """How much of `size` has been read."""

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        """The last part of the path, in lower case and without `.gz`."""
        return PurePosixPath(self.member or self.path.name).name.lower().removesuffix(".gz")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The content, decompressed. Damage found while reading becomes a `UserError`."""
        with self._streams() as (_, content):
            yield content

    def head(self) -> list[str]:
        """The first lines, as text."""
        with closing(self.blocks(HEAD_BYTES)) as blocks:
            data = next(blocks).data
        self.done = 0
        return [line.rstrip("\r") for line in data.decode(errors="replace").split("\n")[:-1]]

    def blocks(self, size: int | None = None) -> Generator[Block, None, None]:
        """A text file in pieces of about `size` bytes, without a byte-order mark."""
        line = 1
        with self._streams() as (stored, content):
            while data := content.read(size or BLOCK_BYTES):
                data += content.readline(LONGEST_LINE + 1)
                if line == 1:
                    data = self._checked_start(data)
                if not data.endswith(b"\n"):
                    data += b"\n"
                self._check_line_lengths(data, line)
                block = Block(line, count_byte(data, b"\n"), data)
                line, self.done = line + block.lines, stored.tell()
                yield block
        if line == 1:
            raise UserError(f"{self} is empty. Download or export it again, or take it out of the folder.")

    @contextmanager
    def _streams(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        with ExitStack() as stack:
            try:
                stored: IO[bytes] = stack.enter_context(self.path.open("rb"))
                if self.member:
                    stored = stack.enter_context(stack.enter_context(zipfile.ZipFile(stored)).open(self.member))
            except (OSError, RuntimeError, zipfile.BadZipFile) as error:
                raise UserError(f"Cannot read {self}: {error}.") from None
            # Browsers unpack a download and keep its name, so the content decides.
            gzipped = cast(io.BufferedReader, stored).peek(2).startswith(_GZIP_MAGIC)
            try:
                yield stored, stack.enter_context(_gunzipped(stored)) if gzipped else stored
            except _DAMAGE as error:
                raise UserError(
                    f"{self} is cut short or damaged near byte {stored.tell():,} ({error}). Download or copy it again."
                ) from None

    def _checked_start(self, data: bytes) -> bytes:
        data = data.removeprefix(BOM_UTF8)
        start = data[:512].lstrip().lower()
        if start.startswith((b"<!doctype html", b"<html", b"<?xml")):
            raise UserError(
                f"{self} is a web page, not a log: the server sent a notice in place of the file. Download it again."
            )
        if b"\0" in start:
            raise UserError(f"{self} is not UTF-8 text. Save or export it as UTF-8, plain or gzipped.")
        if b"\r" in data[:HEAD_BYTES].partition(b"\n")[0].rstrip(b"\r"):
            raise UserError(f"{self} ends its lines with a carriage return alone. Save it with LF or CRLF line ends.")
        return data

    def _check_line_lengths(self, data: bytes, first_line: int) -> None:
        start = 0
        while start < len(data):
            end = data.rfind(b"\n", start, start + LONGEST_LINE + 1)
            if end < 0:
                line = first_line + data.count(b"\n", 0, start)
                raise UserError(
                    f"{self}, line {line:,}: longer than the limit of {LONGEST_LINE:,} bytes. "
                    "A log has one event on each line: mend or remove this one."
                )
            start = end + 1


def count_byte(data: bytes, byte: bytes) -> int:
    """As `data.count(byte)`, but several times faster and without holding the GIL."""
    array, step = np.frombuffer(data, np.uint8), 1 << 19
    return sum(int(np.count_nonzero(array[start : start + step] == byte[0])) for start in range(0, len(array), step))


def find_files(path: Path) -> list[LogFile]:
    """The file itself, or every file below a folder, with zip archives opened. Hidden files are left out, and so are
    unpacked copies of other files."""
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if not path.is_dir():
        return _unzipped(path)
    try:
        return without_copies([file for found in _walk(path) for file in _unzipped(found)])
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error}.") from None


def _walk(folder: Path) -> Iterator[Path]:
    """A workspace inside the folder is passed over: its cache and demo are no part of the log."""
    for path in sorted(folder.iterdir()):
        if not _is_data((path.name,)):
            continue
        if path.is_file():
            yield path
        elif (
            path.is_dir()
            and not path.is_symlink()
            and not any((at / CACHE_MARKER).exists() for at in (path, path / CACHE))
        ):
            yield from _walk(path)


def without_copies(files: list[LogFile]) -> list[LogFile]:
    """Of files with the same name and the same beginning, one. A packed one is preferred, since it has a checksum."""
    names = Counter(file.name for file in files)

    def identity(file: LogFile) -> tuple[str, bytes]:
        if names[file.name] == 1:
            return file.name, b""
        with file.open() as content:
            return file.name, content.read(HEAD_BYTES)

    packed_last = sorted(files, key=lambda file: file.path.suffix.lower() in (".gz", ".zip"))
    kept = set({identity(file): file for file in packed_last}.values())
    return [file for file in files if file in kept]


def is_simulated(path: Path) -> bool:
    """Whether the simulator's marker lies beside this file, in a folder above, or in this archive."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            if any(PurePosixPath(name).name == SIMULATED_MARKER for name in archive.namelist()):
                return True
    path = path.resolve()
    return any((folder / SIMULATED_MARKER).is_file() for folder in (path, *path.parents))


def _is_data(parts: tuple[str, ...]) -> bool:
    hidden = any(part.startswith((".", "__MACOSX", "~$")) for part in parts)
    return not hidden and parts[-1] != SIMULATED_MARKER and not parts[-1].endswith(_UNFINISHED_DOWNLOADS)


def _unzipped(path: Path) -> list[LogFile]:
    if path.suffix.lower() != ".zip":
        return [LogFile(path, path.stat().st_size)]
    try:
        with zipfile.ZipFile(path) as archive:
            members = sorted(archive.infolist(), key=lambda member: member.filename)
    except (OSError, zipfile.BadZipFile):
        raise UserError(
            f"{path} is not a whole zip archive: it is cut short, or a web page under that name. Download it again."
        ) from None
    return [
        LogFile(path, member.file_size, member.filename)
        for member in members
        if not member.is_dir() and _is_data(PurePosixPath(member.filename).parts)
    ]
