"""Write a report's files over those of the last one, and over nothing else."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from benchmark.datasets.errors import UserError
from benchmark.formats import REPORT_FORMAT, require_readable

PAGE = "report.html"
MANIFEST = ".report-files.json"


def write_folder(out: Path, files: Mapping[str, bytes]) -> None:
    earlier = _earlier_files(out)
    if foreign := [name for name in files if name not in earlier and (out / name).exists()]:
        raise UserError(
            f"{out / foreign[0]} exists and is not from an earlier report. Move it, or choose another --out."
        )
    out.mkdir(parents=True, exist_ok=True)
    # Listed before they are written, so that an interrupted report still knows its own.
    _list_files(out, earlier | files.keys())
    for name in earlier - files.keys():
        (out / name).unlink(missing_ok=True)
    for name, content in files.items():
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_bytes(content)
    _list_files(out, files)


def _earlier_files(out: Path) -> set[str]:
    if not (out / MANIFEST).exists():
        return set()
    manifest = json.loads((out / MANIFEST).read_text())
    require_readable("report files", manifest["format"], REPORT_FORMAT)
    return {name for name in manifest["files"] if name == PAGE or re.fullmatch(r"(tables|figures)/[\w-]+\.\w+", name)}


def _list_files(out: Path, names: Iterable[str]) -> None:
    draft = out / f"{MANIFEST}.part"
    draft.write_text(json.dumps({"format": REPORT_FORMAT, "files": sorted(names)}))
    draft.replace(out / MANIFEST)
