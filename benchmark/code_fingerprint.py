"""A digest of the code behind a run, so that an edit reruns what it touches and nothing else."""

import ast
import hashlib
import importlib.util
import json
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, NamedTuple

from benchmark.plugins import code_as_loaded, plugin_files

# These matter only through the data's fingerprint and the settings. The top package leads to the whole API.
NOT_FOLLOWED = ("benchmark", "benchmark.specs", "benchmark.plugins", "benchmark.formats", "benchmark.datasets.errors")


class _Code(NamedTuple):
    path: Path
    digest: str
    imports: tuple[str, ...]
    """The modules that it imports from this project, its own package or a plugin's folder."""


_as_loaded: dict[str, tuple[object, _Code]] = {}
"""A file edited after its import is not the code that this process runs, until the module is loaded again."""


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def code_fingerprint(*modules: str) -> str:
    return digest(sorted(code.digest for code in _reached(modules).values()))


def files_of_plugin(module: str) -> list[Path]:
    """The files outside this project that the module's fingerprint covers."""
    return [code.path for name, code in _reached((module,)).items() if name.partition(".")[0] != "benchmark"]


def _reached(modules: tuple[str, ...]) -> dict[str, _Code]:
    reached: dict[str, _Code] = {}
    queue = list(modules)
    while queue:
        if (name := queue.pop()) not in reached:
            reached[name] = _code_of(name)
            queue += reached[name].imports
    return reached


def _code_of(name: str) -> _Code:
    module = sys.modules.get(name)
    # A reload replaces the module's spec, and a plugin file, which has none, gets a new module.
    version = module and (module.__spec__ or module)
    known_version, code = _as_loaded.get(name, (None, None))
    if code and version and known_version is version:
        return code
    file = getattr(module, "__file__", None)
    path = Path(file) if file else _file_of(name)
    if path is None:
        raise ValueError(f"The code of {name} has no file, so its runs could not be told apart.")
    text = importlib.util.decode_source(code_as_loaded(path))
    if code is None or (code.path, code.digest) != (path, digest(text)):
        imports = _imports(text, name if path.name == "__init__.py" else name.rpartition(".")[0])
        code = _Code(path, digest(text), tuple(each for each in imports if _is_followed(each, name)))
    _as_loaded[name] = version, code
    return code


def _imports(text: str, package: str) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names


def _is_followed(name: str, importer: str) -> bool:
    top = name.partition(".")[0]
    if name in NOT_FOLLOWED:
        return False
    if top in ("benchmark", importer.partition(".")[0]):
        return _file_of(name) is not None
    is_beside = any((file.parent / top).with_suffix(end).exists() for file in plugin_files() for end in ("", ".py"))
    path = _file_of(name) if is_beside else None
    return path is not None and any(path.is_relative_to(file.parent) for file in plugin_files())


def _file_of(name: str) -> Path | None:
    spec = _spec_of(name)
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def _spec_of(name: str) -> ModuleSpec | None:
    """None for a name that `from module import name` took from inside a module. That module is not imported."""
    if package := name.rpartition(".")[0]:
        parent = _spec_of(package)
        if parent is None or parent.submodule_search_locations is None:
            return None
    try:
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
