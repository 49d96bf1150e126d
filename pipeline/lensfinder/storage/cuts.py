"""What each cut of a search removed, in the order in which they were made."""

from typing import Any

import pyarrow as pa

from lensfinder.errors import redact
from lensfinder.io.astropy_tables import described
from lensfinder.storage.run_folder import RunFolder
from lensfinder.surveys.areas.cuts import MASKED, NOT_WITHIN
from lensfinder.surveys.catalogs.matching import DUPLICATE, OUTSIDE
from lensfinder.surveys.catalogs.rows import NO_POSITION, NOT_PRIMARY
from lensfinder.surveys.catalogs.where import parse_where
from lensfinder.surveys.objects import NO_DATA

_LIMITS = {
    "too bright": ("min_mag", "mag < {:g}"),
    "too faint": ("max_mag", "mag > {:g}"),
    "too small": ("min_size_arcsec", "radius < {:g} arcsec"),
    "too large": ("max_size_arcsec", "radius > {:g} arcsec"),
}
CUTS = pa.schema(
    [
        described("cut", pa.string(), "", "Why objects were left out"),
        described("removed", pa.int64(), "", "Objects for which it is the first cut that applies"),
        described("remaining", pa.int64(), "", "Objects left after it"),
    ]
)


def cuts_table(run: RunFolder, later: dict[str, int] | None = None) -> pa.Table:
    """Every cut that was asked for or removed an object. `later` has what further steps left."""
    totals, settings = run.status(), run.record.settings
    reading, dropped = settings.get("reading", {}), totals["dropped"]
    asked = {condition.reason: "" for condition in parse_where(reading.get("where"))}
    files = {NOT_WITHIN: settings.get("within"), MASKED: settings.get("mask")}
    order = [NO_POSITION, NOT_PRIMARY, DUPLICATE, OUTSIDE, *asked, "tile_failed", *files, NO_DATA]
    asked |= {reason: _names(urls) for reason, urls in files.items() if urls}
    asked |= {"star": ""} if reading.get("drop_stars") else {}
    asked |= {r: text.format(reading[key]) for r, (key, text) in _LIMITS.items() if key in reading}
    left = totals["objects"]
    rows = [("detections" if run.record.listed is None else "rows in the catalog", 0, left)]
    for reason in dict.fromkeys([*order, "star", *_LIMITS, *dropped]):
        if reason in dropped or reason in asked:
            left -= (count := dropped.get(reason, 0))
            rows.append(
                (f"{reason} ({asked[reason]})" if asked.get(reason) else reason, count, left)
            )
    for step, count in (later or {}).items():
        rows.append((step, rows[-1][2] - count, count))
    return pa.table(list(map(list, zip(*rows, strict=True))), schema=CUTS)


def cuts_provenance(run: RunFolder, later: dict[str, int] | None = None) -> dict[str, Any]:
    """Under keys short enough for a FITS header."""
    settings, (first, *cuts) = run.record.settings, cuts_table(run, later).to_pylist()
    given = {key: _names(settings.get(key, [])) for key in ("mask", "within")}
    given |= {"where": settings.get("reading", {}).get("where")}
    meta = {key.upper(): value for key, value in given.items() if value}
    meta["NOBJECTS"] = first["remaining"]
    for number, cut in enumerate(cuts, 1):
        meta |= {f"CUT{number}": cut["cut"], f"NCUT{number}": cut["removed"]}
    return meta


def _names(urls: list[str]) -> str:
    names = [redact(url).rpartition("/")[2] for url in urls]
    return ", ".join(names) if len(names) <= 3 else f"{len(names)} files"
