"""CSV in which users' text stays text."""

import re

import pandas as pd

FORMULA_START = re.compile(r"(^|;)(?=[\s\"]*[=+\-@])|^(?=\s*[\t\r])")


def inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula, also after a separator that it splits at."""
    return FORMULA_START.sub(r"\1'", text)


def csv_text(frame: pd.DataFrame) -> str:
    rows = [[inert(cell) if isinstance(cell, str) else cell for cell in row] for row in frame.itertuples(index=False)]
    cells = pd.DataFrame(rows, dtype=object, columns=range(frame.shape[1]))
    return cells.to_csv(index=False, header=[inert(str(name)) for name in frame.columns], lineterminator="\n")
