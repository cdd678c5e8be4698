"""Prepared data sets in the workspace, at `cache/<what was asked for>/<the state of its files and code>`."""

import hashlib
import inspect
import json
import re
import shutil
import sys
import uuid
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

from benchmark.datasets import store
from benchmark.datasets.errors import UserError
from benchmark.datasets.files import CACHE, CACHE_MARKER
from benchmark.datasets.source import Source

if TYPE_CHECKING:
    import pandas as pd

_CACHE_SIGNATURE = "Signature: 8a477f597d28d172789f06886806bc55\n"
"""What backup tools look for in the marker."""
_CODE_AT_FIRST: dict[type[Source], str] = {}
"""A file edited later is not the code that this process runs."""


def prepared(name: str, source: Source, workspace: Path) -> store.Stored:
    cache = workspace.resolve() / CACHE
    home = cache / f"{re.sub(r'[^a-z0-9]+', '-', name.lower())}-{_request(source)}"
    try:
        if not (cache / CACHE_MARKER).exists():
            cache.mkdir(parents=True, exist_ok=True)
            (cache / CACHE_MARKER).write_text(_CACHE_SIGNATURE)
        state = _state(source)
        folder = home / (state or uuid.uuid4().hex[:16])
        return _opened(folder) or _prepare(name, source, folder, state)
    except OSError as error:
        raise UserError(f"Cannot prepare {name!r} in {home}: {error}. Free some space, or use --workspace.") from None


def _prepare(name: str, source: Source, folder: Path, state: str | None) -> store.Stored:
    from filelock import FileLock, Timeout

    from benchmark.datasets.builder import build

    folder.parent.mkdir(exist_ok=True)
    lock = FileLock(folder.parent / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another process that is reading {name}.", file=sys.stderr)
        lock.acquire()
    # The folder gets its name only when it is whole, so a killed process leaves nothing that looks finished.
    unfinished = folder.parent / "unfinished"
    try:
        if stored := _opened(folder):
            return stored
        for outdated in folder.parent.iterdir():
            if outdated.is_dir():
                shutil.rmtree(outdated, ignore_errors=True)
        unfinished.mkdir()
        build(name, source, unfinished)
        if _state(source) != state:
            raise UserError(f"The files of {name!r} changed while they were read. Try again when they are complete.")
        unfinished.rename(folder)
        return store.read(folder)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
        lock.release()


def _opened(folder: Path) -> store.Stored | None:
    try:
        return store.read(folder)
    except (OSError, ValueError, EOFError, BadZipFile):
        return None


def _request(source: Source) -> str:
    return _digest(
        type(source).__qualname__,
        str(source.data.resolve()) if isinstance(source.data, Path) else _frame_digest(source.data),
        source.settings.model_dump(mode="json"),
        source.protocol if source.protocol_shapes_graphs else None,
    )


def _state(source: Source) -> str | None:
    """None for a class that has no file, as in a notebook: nothing would show that its code has changed."""
    try:
        adapters = [Path(inspect.getfile(cls)) for cls in type(source).__mro__ if issubclass(cls, Source)]
        code = [path.read_bytes() for path in sorted({*adapters, *Path(__file__).parent.glob("*.py")})]
    except (OSError, TypeError):
        return None
    # The change time also moves when a tool puts the modification time back.
    stats = [(file.path.resolve(), file.member, file.path.stat()) for file in source.files]
    files = [(str(path), member, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, member, stat in stats]
    return _digest(store.FORMAT_VERSION, files, _CODE_AT_FIRST.setdefault(type(source), _sha(b"".join(code))))


def _frame_digest(frame: "pd.DataFrame") -> str:
    import pandas as pd

    hashable = frame.astype({name: str for name, dtype in frame.dtypes.items() if pd.api.types.is_object_dtype(dtype)})
    return _digest(str(list(frame.dtypes.items())), _sha(pd.util.hash_pandas_object(hashable).to_numpy().tobytes()))


def _digest(*parts: object) -> str:
    return _sha(json.dumps(parts, sort_keys=True).encode())


def _sha(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
