"""Candidates side by side, each with its name, a scale bar and a compass."""

import io
import math
from collections.abc import Sequence
from typing import Any, BinaryIO

import pyarrow as pa
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from lensfinder.errors import InputError
from lensfinder.reports.overlays import bar_and_compass
from lensfinder.reports.views import View, read_views, shown_part
from lensfinder.storage.remembered import LARGEST_GALLERY
from lensfinder.storage.run_folder import RunFolder

COLUMNS, PER_PAGE = 5, 25
# Five make the width of a journal's two columns.
_PANEL_IN, _LABEL_IN, _GAP_IN = 1.38, 0.27, 0.03
_LABEL_PT, _LABEL_LETTERS = 6.0, 28


class Mosaic(Figure):
    """A matplotlib figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(sink := io.BytesIO(), format="png", dpi=140)
        return sink.getvalue()


def check_count(count: int) -> None:
    if not 0 < count <= LARGEST_GALLERY:
        raise InputError(
            f"A mosaic shows 1 to {LARGEST_GALLERY:,} objects, and {count:,} are chosen."
        )


def draw_mosaic(run: RunFolder, rows: pa.Table, labels: Sequence[dict[str, Any]]) -> Mosaic:
    """`rows` lead to the stamps, and `labels` are the same rows of the public catalog."""
    step = _PANEL_IN + _GAP_IN, _PANEL_IN + _LABEL_IN
    width, height = min(len(rows), COLUMNS) * step[0], math.ceil(len(rows) / COLUMNS) * step[1]
    figure = Mosaic(figsize=(width, height))
    scale_arcsec = run.record.model.manifest.pixel_scale_arcsec
    for index, (view, row) in enumerate(zip(read_views(run, rows), labels, strict=True)):
        line, place = divmod(index, COLUMNS)
        left, bottom = place * step[0] + _GAP_IN / 2, height - line * step[1] - _PANEL_IN
        box = left / width, bottom / height, _PANEL_IN / width, _PANEL_IN / height
        _panel(figure.add_axes(box), view, row, scale_arcsec)
    return figure


def write_mosaic(
    file: BinaryIO, run: RunFolder, rows: pa.Table, catalog: pa.Table, meta: dict[str, Any]
) -> None:
    made = "; ".join(f"{key} = {value}" for key, value in meta.items())
    about = {"Creator": "lensfinder", "Subject": made, "CreationDate": None}
    # Journals refuse matplotlib's usual Type 3 fonts.
    with rc_context({"pdf.fonttype": 42}), PdfPages(file, metadata=about) as pdf:
        for start in range(0, len(rows), PER_PAGE):
            page = slice(start, start + PER_PAGE)
            pdf.savefig(draw_mosaic(run, rows[page], catalog[page].to_pylist()))


def _panel(axes: Axes, view: View, row: dict[str, Any], scale_arcsec: float) -> None:
    def write(x: float, y: float, text: str, **style: Any) -> None:
        usual: dict[str, Any] = {"size": _LABEL_PT, "ha": "center", "parse_math": False}
        axes.text(x, y, text, va="center", usetex=False, **usual | style)

    shown = shown_part(row["theta_e_arcsec"], scale_arcsec)
    picture = view.picture()[shown, shown]
    axes.imshow(picture, extent=(0, 100, 100, 0), origin="upper", interpolation="none")
    axes.set_axis_off()
    lines, marks = bar_and_compass(len(picture) * scale_arcsec, view.wcs)
    for x, y, dx, dy in lines:
        axes.plot(
            [x, x + dx], [y, y + dy], color="white", linewidth=0.6, scalex=False, scaley=False
        )
    for mark in marks:
        write(*mark, color="white", size=5.5)
    write(4, 7, row["grade"], color="white", size=8, weight="bold", ha="left")
    name = " ".join(str(row["name"] or row["id"]).split())
    write(50, 105, name, size=_LABEL_PT * min(1, _LABEL_LETTERS / max(len(name), 1)))
    facts = f"score {row['score']:.1f}"
    if math.isfinite(radius := row["theta_e_arcsec"]):
        facts += rf", $\theta_\mathrm{{E}}$ = {radius:.2f}" + "\N{DOUBLE PRIME}"
    write(50, 112.5, facts, parse_math=True)
