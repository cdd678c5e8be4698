"""Formats that have no header and begin each row with a number. Copies of them often gain a header."""

from collections.abc import Sequence
from dataclasses import replace

from benchmark.datasets.delimited import Header, possible_headers
from benchmark.datasets.errors import UserError
from benchmark.datasets.files import LogFile


def assume_header(file: LogFile, columns: Sequence[Sequence[str]], what: str) -> tuple[Header, dict[str, int]]:
    """The header and each column's position, given the spellings of each. The first spelling names the column."""
    names = [spellings[0] for spellings in columns]
    in_order = {name: position for position, name in enumerate(names)}
    lines = [header for header in possible_headers(file) if any(header.names)]
    for header in lines:
        found = {spellings[0]: header.find(*spellings) for spellings in columns}
        named = {name: position for name, position in found.items() if position is not None}
        if len(named) == len(columns):
            return header, named
        if len(header.names) < len(names) or any(header.names[len(names) :]):
            continue
        # A row has a time and names with digits. A header has words, or pandas' 0, 1, 2.
        if sum(any(map(str.isdigit, name)) for name in header.names) > 1 and header.names[:2] != ("0", "1"):
            # The lines above are titles, unless they too begin with a number: those are rows, however broken.
            first = next(line.line for line in lines if line.names[0].lstrip("-").isdigit() or line is header)
            return replace(header, names=(*names, *header.names[len(names) :]), line=first - 1), in_order
        if all(header.names[: len(names)]):
            if any(position != in_order[name] for name, position in named.items()):
                raise UserError(f"{file}, line {header.line}: the columns must be {', '.join(names)}, in this order.")
            return header, in_order
    raise UserError(f"{file} is not {what}: from line 1 on, rows must have the {len(names)} fields {', '.join(names)}.")
