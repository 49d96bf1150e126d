"""The table of `inspect`, in words."""

import itertools
import math
from collections.abc import Iterator
from typing import Any


def inspection_lines(table: Any) -> list[str]:
    rows = [dict(zip(table.colnames, row, strict=True)) for row in table]
    return [*_tiles(rows), *_ignored(rows), *_totals(table.meta)]


def _place(row: dict[str, Any]) -> str:
    hdu = str(row["hdu"])
    return str(row["file"]).rpartition("/")[2] + (f" HDU {hdu}" if hdu.isdigit() else "")


def _tiles(rows: list[dict[str, Any]]) -> Iterator[str]:
    images = [row for row in rows if row["use"] in ("image", "unused", "refused")]
    for (tile, survey), members in itertools.groupby(images, lambda r: (r["tile"], r["survey"])):
        yield f"Tile {tile}" + (f" (preset {survey})" if survey else "")
        for row in members:
            use = f"read by the {row['model']} model" if row["use"] == "image" else row["use"]
            yield f"  {_place(row)}: {use}"
            if row["band"]:
                yield from (f"    {line}" for line in _facts(row))


def _facts(row: dict[str, Any]) -> Iterator[str]:
    value = "unknown" if math.isnan(row["zero_point"]) else f"{row['zero_point']:.2f}"
    yield (
        f'band {row["band"]} ({row["band_source"]}); {row["pixel_scale_arcsec"]:.4g}"/px; '
        f"{row['orientation']}; zero point {value} ({row['zero_point_source']})"
    )
    yield f"noise: {row['noise']}" + (f"; mask: {row['mask']}" if row["mask"] else "")
    if row["note"] and row["use"] == "image":
        yield row["note"]


def _ignored(rows: list[dict[str, Any]]) -> Iterator[str]:
    if ignored := [row for row in rows if row["use"] == "ignored"]:
        yield "Ignored"
        yield from (f"  {_place(row)}: {row['note']}" for row in ignored)


def _totals(meta: dict[str, Any]) -> Iterator[str]:
    if meta["groups_read"] < meta["groups"]:
        yield (
            f"Read {meta['groups_read']} of {meta['groups']:,} tiles (--limit 0 reads all). The "
            "estimate is scaled up to all of them."
        )
    elif meta["catalog_dropped"]:
        counts = ", ".join(f"{count:,} {why}" for why, count in meta["catalog_dropped"].items())
        yield f"Catalog rows that will be dropped: {counts}."
    if meta["area_deg2"]:
        cores = f"{meta['cores']} core{'s' * (meta['cores'] > 1)}"
        time = f"{_time(meta['seconds'])} on this machine's {cores}"
        if meta["gpu_seconds"]:
            time += f", or at best {_time(meta['gpu_seconds'])} with its GPU"
        yield (
            f"Estimate, before cuts: {meta['area_deg2']:.3g} deg2, {meta['objects']:,} objects, "
            f"{meta['disk_bytes'] / 1e9:.3g} GB of stamps, {time}."
        )


def _time(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} h" if seconds > 3600 else f"{math.ceil(seconds)} s"
