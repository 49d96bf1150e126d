"""Put lenses into a copy of a patch's pixels, and search it as the run did."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lensfinder.bundles.scorer import Scorer
from lensfinder.faults import as_tile_error
from lensfinder.simulation.lens_table import LensTable
from lensfinder.simulation.observing import (
    Observing,
    Psfs,
    background_noise,
    observe,
    psfs_for,
    reference_index,
    stamps_at,
)
from lensfinder.simulation.sites import Patch
from lensfinder.storage.stamp_store import SHARD_STAMPS, shards
from lensfinder.surveys.images.blocks import BlockImages
from lensfinder.surveys.measuring import arrange_bands, cut_and_measure
from lensfinder.surveys.objects import find_objects
from lensfinder_core.merging import reach_arcsec
from lensfinder_core.sim.canvas import ZERO_POINT
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.injection import (
    UNSEEN_SEED,
    add_light,
    draw_lenses,
    with_photon_noise,
)
from lensfinder_core.sim.populations import Population

NOT_DETECTED = "not detected"
# In a stamp's pixels: lenses that are in the image together stay out of each other's stamps.
APART_PX = 110
# Apart from the numbers of a mock survey's cells, so that one seed can serve for both.
FIRST_NUMBER = 2**60


@dataclass(frozen=True)
class Injection:
    """What every patch of a test has in common."""

    model: Scorer
    listed: bool
    """Whether the run took its objects from a catalog, which is then taken to list each lens."""
    seed: int
    psf_fwhm_arcsec: float | None
    population: Population = field(default_factory=Population)
    fallback: Psfs = field(default_factory=dict)
    """For a patch with too few stars."""
    brighten: bool = True
    table: LensTable | None = None
    keep_stamps: bool = False
    """Whether each lens's row gets its `pixels` in the model's bands, flattened, and its `wcs`."""


@dataclass(frozen=True)
class Injected:
    patch: Patch
    psfs: Psfs
    lenses: list[pa.Table] | None
    """None if the patch has no PSF to draw them with."""


def inject(patch: Patch, *, test: Injection) -> Injected:
    with as_tile_error(patch.layout.tile.name):
        images = patch.layout.read(patch.unit)
        box = images.reference.box
        sites = np.flatnonzero(
            ~np.isnan(images.reference.pixels[patch.y - box.y0, patch.x - box.x0])
        )
        if not len(sites):
            return Injected(patch, {}, [])
        measured = psfs_for(images, test.psf_fwhm_arcsec)
        if not (psfs := test.fallback | measured):
            return Injected(patch, {}, None)
        seen = observe(images, psfs)
        apart_px = APART_PX * images.stamp_scale_arcsec / images.pixel_scale_arcsec
        clean, tables = [band.pixels.copy() for band in images.bands.values()], []
        for batch in _rounds(patch, sites, apart_px):
            truth = _add_lenses(images, patch, batch, seen, test)
            stamps = _stamps(images, truth, test.model) if test.keep_stamps else {}
            tables.append(pa.table(truth | _search(images, patch, truth, test) | stamps))
            for band, pixels in zip(images.bands.values(), clean, strict=True):
                band.pixels[:] = pixels
    return Injected(patch, measured, tables)


def _rounds(patch: Patch, sites: NDArray[np.intp], apart_px: float) -> Iterator[NDArray[np.intp]]:
    """The sites, in groups whose members are far enough apart."""
    while len(sites):
        free = np.ones(len(sites), bool)
        chosen: list[int] = []
        while free.any() and len(chosen) < SHARD_STAMPS:
            chosen.append(site := sites[free.argmax()])
            apart = np.hypot(patch.x[sites] - patch.x[site], patch.y[sites] - patch.y[site])
            free &= apart >= apart_px
        yield np.array(chosen)
        sites = np.setdiff1d(sites, chosen)


def _add_lenses(
    images: BlockImages, patch: Patch, sites: NDArray[np.intp], seen: Observing, test: Injection
) -> dict[str, np.ndarray]:
    x, y = patch.x[sites].astype(float), patch.y[sites].astype(float)
    before = stamps_at(images, x=x, y=y)
    noise = background_noise(before.pixels)
    draws = Draws(UNSEEN_SEED + test.seed, FIRST_NUMBER + patch.numbers[sites])
    conditions = seen.conditions(noise)
    numbers = {"number": patch.numbers[sites]}
    if test.table:
        numbers["table_row"] = rows = test.table.rows(patch.numbers[sites])
        draws.given = {name: values[rows] for name, values in test.table.columns.items()}
    lenses = draw_lenses(draws, seen.canvas, conditions, test.population, brighten=test.brighten)
    light = with_photon_noise(draws, lenses.light, conditions).numpy()
    light *= (seen.flux_unit * (noise > 0))[..., None, None]
    ra, dec = images.grid.to_sky(x=x, y=y)
    for index, band in enumerate(images.bands.values()):
        column, row = band.image.grid.to_pixel(ra=ra, dec=dec)
        local = band.image.grid.local_tangents(x=np.nan_to_num(column), y=np.nan_to_num(row))[2]
        matrices = np.linalg.solve(local, before.wcs[:, 4:].reshape(-1, 2, 2))
        for lens in np.flatnonzero(noise[:, index] > 0):
            place = {"x": column[lens] - band.box.x0, "y": row[lens] - band.box.y0}
            add_light(band.pixels, light[lens, index], matrix=matrices[lens], **place)
    where = {"tile": np.full(len(x), images.tile.name, object), "x": x, "y": y}
    where |= {"ra": before.wcs[:, 0], "dec": before.wcs[:, 1]}
    return numbers | where | _described(images, seen, lenses.truth)


def _described(
    images: BlockImages, seen: Observing, truth: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The truth, with brightness, seeing and depth in the detection band."""
    band = reference_index(images)
    flux, depth_mag = truth["flux"][:, band], ZERO_POINT - 2.5 * np.log10(float(seen.noise[band]))
    return {name: values for name, values in truth.items() if name != "flux"} | {
        "lens_mag": np.where(seen.calibrated[band], ZERO_POINT - 2.5 * np.log10(flux), np.nan),
        "lens_flux": flux * seen.flux_unit[band],
        "psf_fwhm_arcsec": np.full(len(flux), seen.psfs[band].fwhm_arcsec),
        "depth_mag": np.full(len(flux), depth_mag if seen.calibrated[band] else np.nan),
    }


def _stamps(
    images: BlockImages, truth: dict[str, np.ndarray], model: Scorer
) -> dict[str, pa.Array]:
    cut = stamps_at(images, x=truth["x"], y=truth["y"])
    pixels = arrange_bands(cut.pixels, tuple(images.bands), model.bundle.manifest.bands)
    return {
        "pixels": pa.array(list(pixels.reshape(len(pixels), -1))),
        "wcs": pa.array(list(cut.wcs)),
    }


def _search(
    images: BlockImages, patch: Patch, truth: dict[str, np.ndarray], test: Injection
) -> dict[str, pa.Array]:
    """Each lens's best score, or the step that lost it."""
    listed = None
    if test.listed:
        names = {"id": "number", "ra": "ra", "dec": "dec", "mag": "lens_mag"}
        listed = pa.table({name: truth[column] for name, column in names.items()})
    found = find_objects(images, patch.layout.options, listed)
    apart_px, lens = KDTree(np.column_stack([truth["x"], truth["y"]])).query(
        np.column_stack([found["x"].to_numpy(), found["y"].to_numpy()])
    )
    near = apart_px * images.pixel_scale_arcsec <= reach_arcsec(truth["theta_e_arcsec"])[lens]
    order = np.flatnonzero(near)[np.argsort(-apart_px[near])]
    found, lens = found.take(order), lens[order]
    scores, dropped = _scores(images, found, test.model)
    best = np.full(len(truth["x"]), np.nan, np.float32)
    np.fmax.at(best, lens, scores)
    # The nearest detection comes last, so its reason stands.
    lost = np.full(len(best), NOT_DETECTED, object)
    lost[lens] = dropped
    return {"score": pa.array(best), "lost": pa.array(lost, pa.string(), mask=np.isfinite(best))}


def _scores(
    images: BlockImages, found: pa.Table, model: Scorer
) -> tuple[NDArray[np.float32], NDArray[np.object_]]:
    dropped = np.array(found["dropped"].to_pylist(), object)
    scores = np.full(len(found), np.nan, np.float32)
    for rows in shards(np.flatnonzero(found["dropped"].is_null().to_numpy())):
        stamps, quality = cut_and_measure(images, found.take(rows))
        scored = model.score([stamps.pixels], tuple(images.bands))
        dropped[rows] = quality["dropped"].to_pylist()
        usable = quality["dropped"].is_null().to_numpy()
        scores[rows] = np.where(usable, scored["score"].to_numpy(), np.nan)
    return scores, dropped
