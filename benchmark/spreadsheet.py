"""CSV in which users' text stays text."""

import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_text(frame: pd.DataFrame) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS) else cell

    cells = pd.DataFrame(
        [map(inert, row) for row in frame.itertuples(index=False)], dtype=object, columns=range(frame.shape[1])
    )
    return cells.to_csv(index=False, header=[str(inert(name)) for name in frame.columns], lineterminator="\n")
