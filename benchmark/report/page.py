"""Give every table and figure its files, and set them all on one page."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from itertools import count
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from benchmark import __version__
from benchmark.report.canvas import Palette, rendered
from benchmark.report.document import Chapter, Plot, Section, Table
from benchmark.report.folder import PAGE
from benchmark.report.table_formats import as_csv, as_latex, as_markdown, latex_document
from benchmark.report.wording import printable, slug

TABLE_FORMATS = {"md": as_markdown, "csv": as_csv, "tex": as_latex}
FILE_TYPES = {
    "md": ("Markdown", "text/markdown"),
    "csv": ("CSV", "text/csv"),
    "tex": ("LaTeX", "application/x-tex"),
    "png": ("PNG", "image/png"),
    "pdf": ("PDF", "application/pdf"),
}


class Page:
    def __init__(self, chapters: Sequence[Chapter], palette: Palette, runs: int) -> None:
        self.files: dict[str, bytes] = {}
        """By path in the report's folder."""
        self.figures_by_experiment: dict[str, list[str]] = defaultdict(list)
        self._names: set[str] = set()
        contents = [(chapter.title, [self._section(each) for each in chapter.sections]) for chapter in chapters]
        tables = [path.removeprefix("tables/") for path in self.files if path.endswith(".tex")]
        self.files["tables/all.tex"] = latex_document(tables).encode()
        environment = Environment(
            loader=PackageLoader("benchmark.report", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"slug": slug, "printable": printable}
        facts = {"runs": runs, "version": __version__, "day": date.today().isoformat(), "colours": palette.colours}
        self.files[PAGE] = environment.get_template("page.html.j2").render(chapters=contents, **facts).encode()

    def _section(self, section: Section) -> dict[str, Any]:
        parts = [part if isinstance(part, str) else self._part(part, section) for part in section.parts]
        return {"section": section, "anchor": self._unique(slug(section.title)), "parts": parts}

    def _part(self, part: Table | Plot, section: Section) -> dict[str, Any]:
        name = self._unique(f"{slug(part.name)}-{slug(section.title)}")
        if isinstance(part, Table):
            folder = "tables"
            files = {suffix: write(part, section).encode() for suffix, write in TABLE_FORMATS.items()}
        else:
            folder, files = "figures", rendered(part, section)
            for experiment in section.experiments:
                self.figures_by_experiment[experiment].append(f"figures/{name}.png")
        links = {}
        for suffix, content in files.items():
            self.files[f"{folder}/{name}.{suffix}"] = content
            label, media_type = FILE_TYPES[suffix]
            links[label] = f"{name}.{suffix}", f"data:{media_type};base64,{b64encode(content).decode()}"
        return {"name": name, "content": part, "is_table": isinstance(part, Table), "links": links}

    def _unique(self, name: str) -> str:
        unique = next(each for n in count(1) if (each := name if n == 1 else f"{name}-{n}") not in self._names)
        self._names.add(unique)
        return unique
