"""The report as one HTML file with everything in it."""

import base64
import hashlib
import math
import shlex
from collections.abc import Iterator
from typing import Any

import jinja2
import pyarrow as pa

from lensfinder.errors import LensfinderError, redact_text
from lensfinder.flags import MEANINGS
from lensfinder.reports import plots
from lensfinder.reports.comparison import ranks_plot
from lensfinder.reports.model_files import fit_summary
from lensfinder.reports.overlays import overlay
from lensfinder.reports.pictures import to_png
from lensfinder.reports.skymap import sky_map
from lensfinder.reports.views import read_views, shown_part
from lensfinder.selection.candidates import catalog
from lensfinder.storage.mass_models import MassModels
from lensfinder.storage.rankings import FROM_SCORES
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import Verdicts


def render(
    run: RunFolder, figures: dict[str, Any], candidates: pa.Table, verdicts: Verdicts
) -> str:
    thresholds, roc, bins = figures["thresholds"], figures["roc"], figures["completeness"]
    other = figures["comparison"]
    images = {
        "roc": roc and plots.roc_plot(roc, thresholds),
        "scores": plots.scores_plot(figures["distributions"], figures["null"], thresholds),
        "completeness": plots.completeness_panels(bins),
        "comparison": other and other["ranks"] and ranks_plot(other),
        "sky": sky_map(list(run.tiles()), candidates, figures["clumps"]),
    }
    cards, no_gallery = [], None
    try:
        cards = list(_cards(run, candidates.slice(0, figures["gallery"]), verdicts))
    except (LensfinderError, OSError) as error:
        no_gallery = redact_text(str(error))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lensfinder.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(png=data_url, sha256=sha256, number=_number, count=_count)
    environment.filters.update(percent=_percent, area=_area)
    title = str(run.folder).rpartition("/")[2]
    return environment.get_template("report.html").render(
        figures,
        title=title,
        folder=shlex.quote(title),
        from_scores=FROM_SCORES,
        script=environment.get_template("report.js").render(),
        images=images,
        cards=cards,
        no_gallery=no_gallery,
    )


def _cards(run: RunFolder, rows: pa.Table, verdicts: Verdicts) -> Iterator[dict[str, Any]]:
    scale_arcsec = run.record.model.manifest.pixel_scale_arcsec
    listed = catalog(run, rows, verdicts).to_pylist()
    views, models = read_views(run, rows), MassModels(run).pictures(rows)
    for row, view, model in zip(listed, views, models, strict=True):
        middle = shown_part(row["theta_e_arcsec"], scale_arcsec)
        pictures = (view.picture(subtract=subtract)[middle, middle] for subtract in (False, True))
        width_arcsec = (middle.stop - middle.start) * scale_arcsec
        stated = {k: v for k, v in row.items() if not (isinstance(v, float) and math.isnan(v))}
        yield stated | {
            "mass_model": model,
            "fit": fit_summary(stated),
            "pictures": [to_png(each) for each in pictures],
            "overlays": [overlay(width_arcsec, view.wcs, r) for r in (None, row["theta_e_arcsec"])],
            "flags": {flag.name: text for flag, text in MEANINGS.items() if row["flags"] & flag},
        }


def data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def sha256(script: str) -> str:
    """How a page's security policy names the one script that may run."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _count(value: float | None) -> str:
    return _number(None if value is None else round(value))


def _number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return "\N{EN DASH}"
    whole = isinstance(value, int) or abs(value) >= 10 ** (digits - 1)
    return f"{value:,.0f}" if whole else f"{value:.{digits}g}"


def _area(area_deg2: float) -> str:
    value, unit = (area_deg2, "deg") if area_deg2 >= 0.1 else (area_deg2 * 3600, "arcmin")
    return f"{_number(value)}\N{NO-BREAK SPACE}{unit}\N{SUPERSCRIPT TWO}"


def _percent(share: float | None) -> str:
    return _number(None) if share is None else _number(100 * share, 2) + "%"
