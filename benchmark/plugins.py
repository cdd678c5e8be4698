"""Find models and data sets. Built-in ones register as a third party's do, and load only when asked for."""

import hashlib
import importlib
import inspect
import re
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Generic, TypeVar

from benchmark.datasets.errors import UserError, unknown

if TYPE_CHECKING:
    from benchmark.datasets.source import Source
    from benchmark.models.model import Model

T = TypeVar("T")

OWN_DISTRIBUTION = "attack-forecast-benchmark"
RESERVED_NAMES = ("all", "model", "dataset")


class BrokenPlugin(UserError):
    """A plugin that exists and cannot be used."""


class Registry(Generic[T]):
    def __init__(self, what: str, group: str, base: str) -> None:
        self._what, self._group, self._base = what, group, EntryPoint("base", base, group)
        self._from_files: dict[str, tuple[Path, type[T]]] = {}

    def names(self) -> list[str]:
        return [*self._installed, *self._from_files]

    def load(self, name: str) -> type[T]:
        if name in self._from_files:
            return self._from_files[name][1]
        if name not in self._installed:
            raise unknown(self._what, name, self.names())
        entry, *rivals = self._installed[name]
        if rivals and _package(entry) != OWN_DISTRIBUTION:
            raise BrokenPlugin(self._clash(name))
        try:
            plugin = entry.load()
        except (Exception, SystemExit) as error:
            raise BrokenPlugin(f"The {self._what} {name!r} of {_package(entry)} fails to load: {error!r}") from error
        if not self._accepts(plugin):
            raise BrokenPlugin(f"The {self._what} {name!r} of {_package(entry)} is no complete {self._base.value}.")
        return plugin  # type: ignore[no-any-return]

    def origin(self, name: str) -> str:
        """The file or the package that a plugin comes from."""
        return str(self._from_files[name][0]) if name in self._from_files else _package(self._installed[name][0])

    def shadowed(self) -> list[str]:
        """A message for each installed plugin that is ignored because a built-in one has its name."""
        return [
            f"{self._clash(name)} The built-in one is used."
            for name, entries in self._installed.items()
            if len(entries) > 1 and _package(entries[0]) == OWN_DISTRIBUTION
        ]

    def register_from(self, module: ModuleType, path: Path) -> int:
        """Register the file's plugin classes, each under its attribute `name`, or else under the file's name."""
        found = [p for p in vars(module).values() if self._accepts(p) and p.__module__ == module.__name__]
        leaves = [p for p in found if "name" in vars(p) or not any(p in other.__mro__[1:] for other in found)]
        for plugin in leaves:
            name = vars(plugin).get("name", path.stem.replace("_", "-"))
            if not re.fullmatch(r"\w[\w-]*", str(name)) or name in RESERVED_NAMES:
                raise BrokenPlugin(f"{path} cannot name a {self._what} {name!r}. Set `name` to letters, digits and -.")
            if name in self.names() and self._from_files.get(name) != (path, plugin):
                raise BrokenPlugin(
                    f"{path} has a {self._what} called {name!r}, as {self.origin(name)} does. "
                    f"Give the class {plugin.__name__} another `name`."
                )
            self._from_files[name] = path, plugin
        return len(leaves)

    def forget(self, path: Path) -> None:
        self._from_files = {name: entry for name, entry in self._from_files.items() if entry[0] != path}

    @cached_property
    def _installed(self) -> dict[str, list[EntryPoint]]:
        by_name = defaultdict(list)
        for entry in sorted(entry_points(group=self._group), key=lambda entry: _package(entry) != OWN_DISTRIBUTION):
            by_name[entry.name].append(entry)
        return dict(by_name)

    def _accepts(self, plugin: object) -> bool:
        return inspect.isclass(plugin) and issubclass(plugin, self._base.load()) and not inspect.isabstract(plugin)

    def _clash(self, name: str) -> str:
        return f"The packages {' and '.join(map(_package, self._installed[name]))} both have a {self._what} {name!r}."


MODELS: "Registry[Model]" = Registry("model", "benchmark.models", "benchmark.models.model:Model")
DATASETS: "Registry[Source]" = Registry("data set", "benchmark.datasets", "benchmark.datasets.source:Source")

_loaded_files: dict[Path, bytes] = {}


def load_plugin_files(paths: Iterable[Path] | None) -> None:
    """Load these files. A broken one is named on standard error and left out, so that the rest can go on."""
    for path in paths or ():
        try:
            load_plugin_file(path)
        except BrokenPlugin as error:
            print(f"Left out: {error}", file=sys.stderr)


def plugin_files() -> tuple[Path, ...]:
    """The files loaded so far, for another process to load too."""
    return tuple(_loaded_files)


def code_as_loaded(path: Path) -> bytes:
    """A plugin file may have been edited since it was loaded. Any other file is read now."""
    return _loaded_files.get(path) or path.read_bytes()


def load_plugin_file(path: Path) -> None:
    """Make the file's models and data sets available. A file that has changed is loaded again."""
    if not path.is_file():
        raise UserError(f"The plugin file {path} does not exist.")
    path = path.resolve()
    code = path.read_bytes()
    if _loaded_files.get(path) == code:
        return
    module = ModuleType(f"benchmark_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # As for a script, modules beside the file can be imported. They come last, so they hide no installed package.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
        importlib.invalidate_caches()
    _forget(path)
    try:
        exec(compile(code, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        lines = [f" at line {f.lineno}" for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        raise BrokenPlugin(f"{path} fails to load{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
    try:
        if not MODELS.register_from(module, path) + DATASETS.register_from(module, path):
            raise BrokenPlugin(f"{path} defines no complete model or data set. {_what_is_missing(module)}")
    except BrokenPlugin:
        _forget(path)
        raise
    _loaded_files[path] = code


def _forget(path: Path) -> None:
    _loaded_files.pop(path, None)
    MODELS.forget(path)
    DATASETS.forget(path)


def _what_is_missing(module: ModuleType) -> str:
    for each in vars(module).values():
        if inspect.isabstract(each) and each.__module__ == module.__name__:
            return f"{each.__name__} lacks {', '.join(sorted(each.__abstractmethods__))}."
    return "`benchmark models new NAME` writes one."


def _package(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module
