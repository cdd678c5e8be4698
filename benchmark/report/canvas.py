"""What all figures share: the models' colours, the theme, and saving."""

import io
import textwrap
import warnings
from collections.abc import Iterable
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter

from benchmark.report.document import Plot, Section
from benchmark.report.wording import printable

# Paul Tol's colour-blind-safe schemes: "muted" for the paper's models, "vibrant" for others. Floors are grey.
COLOURS = {
    "ac-ode": "#332288",
    "gcn-gru": "#88CCEE",
    "sage-gru": "#44AA99",
    "gat-gru": "#117733",
    "evolvegcn": "#999933",
    "dysat": "#DDCC77",
    "tgat": "#CC6677",
    "graph-ode": "#882255",
    "gbdt": "#000000",
    "persistence": "#777777",
    "random": "#BBBBBB",
}
SPARE_COLOURS = ("#EE7733", "#0077BB", "#AA4499", "#CC3311", "#EE3377", "#33BBEE", "#009988")
MARKERS = "osD^vP<X>ph"
WIDTH = 9.0
THEME: dict[Any, Any] = {
    **sns.axes_style("whitegrid"),
    **sns.plotting_context("paper", font_scale=1.1),
    "font.family": "DejaVu Sans",
    "grid.color": "#E8E8E8",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.wspace": 0.05,
    "figure.constrained_layout.hspace": 0.06,
    "figure.constrained_layout.w_pad": 0.08,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "text.usetex": False,
}


class Palette:
    """One colour and marker for each model, throughout a report."""

    def __init__(self, models: Iterable[str]) -> None:
        self.colours = COLOURS | dict(zip(sorted(set(models) - COLOURS.keys()), cycle(SPARE_COLOURS)))
        self.markers = dict(zip(self.colours, cycle(MARKERS)))

    def handle(self, model: str, **style: Any) -> Line2D:
        return Line2D([], [], **{"color": self.colours[model], "marker": self.markers[model], **style})


def panels(rows: int, columns: int, height: float, **sharing: Any) -> tuple[Figure, np.ndarray]:
    """`height` is that of all the panels together, in inches."""
    figure = Figure((WIDTH if columns > 1 else WIDTH * 0.75, height + 0.6), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def legend(figure: Figure, handles: dict[str, Any]) -> None:
    columns = max(1, min(6, int(figure.get_figwidth() * 11 // (max(map(len, handles)) + 6))))
    figure.legend(list(handles.values()), list(handles), loc="outside lower center", ncols=columns)


def plain_numbers(axis: Axis) -> None:
    """Decimals in full. Matplotlib's powers of ten need math text, which is off so that names stay text."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: np.format_float_positional(value, 9, trim="-")))
    axis.set_minor_formatter(NullFormatter())


def rendered(plot: Plot, section: Section) -> dict[str, bytes]:
    """The figure as PNG and PDF, by suffix."""
    with mpl.rc_context(THEME), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = plot.draw()
        source = " · ".join([printable(section.title), *(mark.upper() for mark in section.marks)])
        lines = [printable(plot.title), *textwrap.wrap(source, int(figure.get_figwidth() * 12))]
        figure.suptitle("\n".join(lines), fontsize=10)
        files = {}
        for suffix in ("png", "pdf"):
            file = io.BytesIO()
            figure.savefig(file, format=suffix, dpi=170, metadata={"CreationDate": None} if suffix == "pdf" else None)
            files[suffix] = file.getvalue()
            figure.set_layout_engine("none")
        return files
