"""A table as Markdown, CSV and LaTeX. Whatever a host or a model is called, the name stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from benchmark.report.document import Cell, Section, Table
from benchmark.report.wording import UNDEFINED, printable
from benchmark.spreadsheet import inert

ACCENTED = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ"
LATEX_CHARACTERS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After a row's closing \\, LaTeX would read these as its options.
    **{character: f"{{{character}}}" for character in "[]*`"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "·": r"\textperiodcentered{}",
    "→": r"$\rightarrow$",
    "–": "--",  # noqa: RUF001
    "—": "---",
}


def caption(section: Section, title: str) -> str:
    return " ".join([f"{title}. {section.title}.", *(f"{mark}." for mark in section.marks)])


def as_markdown(table: Table, section: Section) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    lines = [
        f"**{markdown_text(caption(section, table.title))}**\n",
        line(map(markdown_text, table.header)),
        line("---:" if table.aligns_right(column) else "---" for column in range(len(table.header))),
        *(line(("**{}**" if c.bold else "{}").format(markdown_text(c.text)) for c in row) for row in table.rows),
    ]
    return "\n".join(lines) + (f"\n\n{markdown_text(table.note)}\n" if table.note else "\n")


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(text))


def as_csv(table: Table, section: Section) -> str:
    """Numbers in full, one to a column."""
    columns = [
        (column, suffix)
        for column in range(len(table.header))
        for suffix in dict.fromkeys(suffix for row in table.rows for suffix in row[column].numbers) or [""]
    ]
    data = _inert(" · ".join([section.title, *section.marks]))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*(_inert(table.header[column] + suffix) for column, suffix in columns), "Data"])
    writer.writerows([*(_csv_value(row[column], suffix) for column, suffix in columns), data] for row in table.rows)
    return text.getvalue()


def _csv_value(cell: Cell, suffix: str) -> str | float:
    if cell.numbers or suffix or cell.text == UNDEFINED:
        return cell.numbers.get(suffix, "")
    return _inert(cell.text)


def _inert(text: str) -> str:
    return inert(printable(text))


def as_latex(table: Table, section: Section) -> str:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    columns = "".join("r" if table.aligns_right(column) else "l" for column in range(len(table.header)))
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}[htbp]",
            r"\centering\small",
            rf"\caption{{{_latex_text(f'{caption(section, table.title)} {table.note}'.strip())}}}",
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            line(map(_latex_text, table.header)),
            r"\midrule",
            *(line((r"\textbf{%s}" if c.bold else "%s") % _latex_text(c.text) for c in row) for row in table.rows),
            r"\bottomrule",
            r"\end{tabular}}",
            "\\end{table}\n",
        ]
    )


def latex_document(names: Sequence[str]) -> str:
    """Sets all the tables, which lie beside it."""
    preamble = [r"\documentclass{article}", r"\usepackage[margin=2cm]{geometry}", r"\usepackage{booktabs,graphicx}"]
    # LaTeX holds only so many floats at once.
    body = [rf"\input{{{name}}}" + (r"\clearpage" if count % 9 == 0 else "") for count, name in enumerate(names, 1)]
    return "\n".join([*preamble, r"\begin{document}", *body, "\\end{document}\n"])


def _latex_text(text: str) -> str:
    """pdfLaTeX stops at a character that its fonts lack, so those are spelt out by code point."""
    escaped = (
        LATEX_CHARACTERS.get(c) or (c if c.isascii() or c in ACCENTED else f"{{[}}U+{ord(c):04X}{{]}}")
        for c in printable(text).replace("--", "-\0-")
    )
    return "".join(escaped).replace("\0", "{}")
