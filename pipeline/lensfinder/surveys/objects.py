"""The objects of a block, detected or listed, and the cuts that drop some of them."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.flags import Flag
from lensfinder.io.files import fingerprint
from lensfinder.surveys.images.band_pixels import BandPixels, read_band
from lensfinder.surveys.images.blocks import BlockImages, binning
from lensfinder.surveys.images.grids import Grid
from lensfinder.surveys.images.tiles import Box, Image
from lensfinder.surveys.options import SurveyOptions
from lensfinder_core.cutting import Floats, Indices, gather, nearest
from lensfinder_core.detection import Sources, detect, stellar_size_arcsec

Found = dict[str, Any]

NO_DATA = "no data at the position"
_CENTRE_PX = 9
# Stars are measured in the middle of the tile, so that every block finds the same size.
_STAR_FIELD_PX = 2048
_STAR_SIZE_RATIO = 1.1


def find_objects(
    images: BlockImages, options: SurveyOptions, rows: pa.Table | None = None
) -> pa.Table:
    """The objects whose centres are in the block: detected, or those of the catalog's `rows`."""
    found = _detected(images, options) if rows is None else _listed(images, rows)
    grid, x, y = images.grid, found["x"], found["y"]
    dropped = first_reasons([(found["no_data"], NO_DATA), *_cuts(found, options)])
    edge_px = np.minimum(np.minimum(x, grid.width - 1 - x), np.minimum(y, grid.height - 1 - y))
    found["mag"] = np.where(np.isinf(found["mag"]), np.nan, found["mag"])
    flags = found["flags"] | (0 if grid.on_sky else int(Flag.NO_WCS))
    names = "id", "ra", "dec", "x", "y", "flux", "mag", "size_arcsec", "on_edge"
    return pa.table(
        {name: found[name] for name in names}
        | {
            "edge_px": edge_px + 0.5,
            "flags": flags.astype(np.int32),
            "dropped": dropped,
        }
    )


def first_reasons(reasons: list[tuple[Any, str]]) -> pa.Array:
    """For each row the first reason that applies to it, or null."""
    applies, texts = zip(*reasons, strict=True)
    first = np.select([np.asarray(a, bool) for a in applies], list(range(len(texts))), len(texts))
    return pa.array([*texts, None], pa.string()).take(first)


def rows_in(block: Box, grid: Grid, rows: pa.Table) -> pa.Table:
    """The rows of a catalog that `find_objects` would give for this block of `grid`."""
    return rows.filter(_owned(block, grid, *grid.to_pixel(ra=rows["ra"], dec=rows["dec"])))


def _cuts(found: Found, options: SurveyOptions) -> list[tuple[Any, str]]:
    """Each cut and its reason. An object whose value is unknown passes."""
    mag, size = found["mag"], found["size_arcsec"]
    cuts = [(found["star"], "star")] if options.drop_stars else []
    if options.min_mag is not None:
        cuts.append((mag < options.min_mag, "too bright"))
    if options.max_mag is not None:
        cuts.append((mag > options.max_mag, "too faint"))
    if options.min_size_arcsec is not None:
        cuts.append((size < options.min_size_arcsec, "too small"))
    if options.max_size_arcsec is not None:
        cuts.append((size > options.max_size_arcsec, "too large"))
    return cuts


def _owned(block: Box, grid: Grid, x: Floats, y: Floats) -> Any:
    """Blocks on the rim also own what lies beyond it, so that every position has one owner."""
    column = nearest(np.nan_to_num(x).clip(0, grid.width - 1))
    row = nearest(np.nan_to_num(y).clip(0, grid.height - 1))
    return (column >= block.x0) & (column < block.x1) & (row >= block.y0) & (row < block.y1)


def _sources(band: BandPixels, stamp_scale_arcsec: float, sigma: float) -> Sources:
    return detect(
        band.pixels,
        pixel_scale_arcsec=band.image.grid.pixel_scale_arcsec,
        rms=band.rms,
        threshold_sigma=sigma,
        binning=binning(band.image.grid, stamp_scale_arcsec),
    )


def _detected(images: BlockImages, options: SurveyOptions) -> Found:
    band, grid = images.reference, images.grid
    zero_point = _zero_point(band.image, options)
    sources = _sources(band, images.stamp_scale_arcsec, options.detection_sigma)
    # Rounding makes the sum exact, whatever the block's origin.
    x, y = (
        np.round(sources.x * 1024) / 1024 + band.box.x0,
        np.round(sources.y * 1024) / 1024 + band.box.y0,
    )
    own = _owned(images.block, grid, x, y)
    x, y, flux, size = x[own], y[own], sources.flux[own], sources.size_arcsec[own]
    if grid.on_sky:
        ra, dec = grid.to_sky(x=x, y=y)
        # From the peak's pixel, which rounding errors in the fluxes cannot move.
        bin_px = binning(grid, images.stamp_scale_arcsec)
        pixel = grid.to_sky(x=nearest(x) // bin_px * bin_px, y=nearest(y) // bin_px * bin_px)
        ids = sky_ids(ra=pixel[0], dec=pixel[1], decimals=4)
    else:
        ra = dec = np.full(len(x), np.nan)
        ids = pixel_ids(images.tile.name, x=nearest(x), y=nearest(y), width=grid.width)
    with np.errstate(divide="ignore"):
        mag = zero_point - 2.5 * np.log10(flux.clip(min=0))
    star_size = _star_size(band.image, images.stamp_scale_arcsec) if options.drop_stars else 0
    return {
        "id": ids, "ra": ra, "dec": dec, "x": x, "y": y, "flux": flux, "mag": mag,
        "size_arcsec": size,
        "on_edge": sources.on_edge[own],
        "star": size < _STAR_SIZE_RATIO * star_size,
        "no_data": np.zeros(len(x), np.bool_),
        "flags": (sources.merged * int(Flag.MERGED) + sources.crowded * int(Flag.CROWDED))[own],
    }  # fmt: skip


def _zero_point(image: Image, options: SurveyOptions) -> float:
    if image.zero_point is None and options.cuts_on_mag:
        raise InputError(
            f"{redact(image.plane.url)}: a magnitude cut needs the zero point, and "
            f"{image.zero_point_source}. Give it with --zero-point."
        )
    return np.nan if image.zero_point is None else image.zero_point


@lru_cache(maxsize=8)
def _star_size(image: Image, stamp_scale_arcsec: float) -> float:
    half = _STAR_FIELD_PX * binning(image.grid, stamp_scale_arcsec) // 2
    field = read_band(image, Box.middle(image.grid, half), keep_rms=True)
    size = stellar_size_arcsec(_sources(field, stamp_scale_arcsec, sigma=10))
    if size is None:
        raise InputError(
            f"{redact(image.plane.url)}: too few bright sources to measure the size of a star. "
            "Use --min-size instead of --drop-stars."
        )
    return size


def _listed(images: BlockImages, rows: pa.Table) -> Found:
    ra, dec = rows["ra"].to_numpy(), rows["dec"].to_numpy()
    x, y = images.grid.to_pixel(ra=ra, dec=dec)
    own = _owned(images.block, images.grid, x, y)
    rows, ra, dec, x, y = rows.filter(own), ra[own], dec[own], x[own], y[own]
    box = images.reference.box
    column, row = nearest(np.nan_to_num(x)) - box.x0, nearest(np.nan_to_num(y)) - box.y0
    centres = gather(images.reference.pixels, x=column, y=row, size=_CENTRE_PX)

    def optional(name: str, default: Any) -> Any:
        return rows[name].to_numpy() if name in rows.column_names else np.full(len(x), default)

    return {
        "id": rows["id"], "ra": ra, "dec": dec, "x": x, "y": y,
        "flux": optional("flux", np.nan),
        "mag": optional("mag", np.nan),
        "size_arcsec": optional("size_arcsec", np.nan),
        "on_edge": np.zeros(len(x), np.bool_),
        "star": optional("star", False),
        "no_data": np.isnan(centres).all(axis=(1, 2)) | ~images.grid.holds(x=x, y=y),
        "flags": np.zeros(len(x), np.int32),
    }  # fmt: skip


def sky_ids(*, ra: Floats, dec: Floats, decimals: int) -> Indices:
    """The digits of ra, then those of dec + 90. With four decimals a spreadsheet keeps them all."""
    unit = 10**decimals
    ids: Indices = nearest(ra * unit) % (360 * unit) * (1000 * unit) + nearest((dec + 90) * unit)
    return ids


def pixel_ids(tile_name: str, *, x: Indices, y: Indices, width: int) -> Indices:
    """For an image without a WCS: the pixel's number, from a start that the name gives."""
    return np.int64(int(fingerprint(tile_name), 16) >> 18) + y * width + x
