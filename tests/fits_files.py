"""Small FITS files like those that surveys write, and the shortest way to read them back."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from astropy.io import fits

from lensfinder.surveys.catalogs.matching import match_catalog
from lensfinder.surveys.images.band_choice import choose_bands
from lensfinder.surveys.images.blocks import plan_blocks, read_block
from lensfinder.surveys.images.cutting import cut_stamps
from lensfinder.surveys.images.headers import read_tiles
from lensfinder.surveys.objects import find_objects
from lensfinder.surveys.survey import load_survey

SHAPE = (200, 240)


def wcs_cards(shape=SHAPE, *, scale=0.2, centre=(150.0, 2.0), angle=0.0, mirrored=False):
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    cd = np.array([[cos, sin], [-sin, cos]]) @ np.diag([1 if mirrored else -1, 1]) * scale / 3600
    return {
        "CTYPE1": "RA---TAN", "CRVAL1": centre[0], "CRPIX1": (shape[1] + 1) / 2,
        "CTYPE2": "DEC--TAN", "CRVAL2": centre[1], "CRPIX2": (shape[0] + 1) / 2,
        "CD1_1": cd[0, 0], "CD1_2": cd[0, 1], "CD2_1": cd[1, 0], "CD2_2": cd[1, 1],
        "RADESYS": "ICRS",
    }  # fmt: skip


def blob(shape, x, y, *, flux=1000.0, sigma=2.0):
    down, across = (
        np.exp(-0.5 * ((np.arange(n) - c) / sigma) ** 2) for n, c in zip(shape, (y, x), strict=True)
    )
    return (np.outer(down, across) * flux / (2 * np.pi * sigma**2)).astype(np.float32)


def noise(shape=SHAPE, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def field(shape=SHAPE, *, count=12, seed=0, noise=1.0):
    """Galaxies from the detection limit up, at random places, and those places."""
    rng = np.random.default_rng(seed)
    places = rng.uniform(0, 1, (count, 2)) * shape[::-1]
    pixels = noise * rng.standard_normal(shape, np.float32)
    for x, y in places:
        pixels += blob(shape, x, y, flux=10 ** rng.uniform(1.7, 3.7), sigma=rng.uniform(1.5, 3.5))
    return pixels, places


def write_image(path, pixels=None, *, wcs=True, compressed=None, **cards):
    """`wcs` is a dict of cards, True for the usual ones, or False for none."""
    pixels = field()[0] if pixels is None else pixels
    header = fits.Header((wcs_cards(pixels.shape[-2:]) if wcs is True else wcs or {}) | cards)
    path.parent.mkdir(parents=True, exist_ok=True)
    if compressed is None:
        fits.writeto(path, pixels, header)
    else:
        fits.CompImageHDU(pixels, header, **compressed).writeto(path)
    return path


def write_hdus(path, extensions, **primary):
    """`extensions` are (pixels, cards) pairs."""
    hdus = [fits.ImageHDU(pixels, fits.Header(cards)) for pixels, cards in extensions]
    fits.HDUList([fits.PrimaryHDU(header=fits.Header(primary)), *hdus]).writeto(path)
    return path


def empty_image(path, shape, cards, bitpix=-32):
    """A file of zeros that takes no disk. Returns the offset of its pixels."""
    sizes = {"SIMPLE": True, "BITPIX": bitpix, "NAXIS": 2, "NAXIS1": shape[1], "NAXIS2": shape[0]}
    header = fits.Header(sizes | cards).tostring().encode()
    with path.open("wb") as file:
        file.write(header)
        file.truncate(len(header) + -(-shape[0] * shape[1] * abs(bitpix) // 8 // 2880) * 2880)
    return len(header)


def tiles_of(inputs, **settings):
    survey = load_survey(inputs, **settings)
    return [tile for group in survey.groups for tile in read_tiles(group, survey.options)[0]]


def only_tile(inputs, **settings):
    (tile,) = tiles_of(inputs, **settings)
    return tile


def choice_for(tile, bands="ugri"):
    return choose_bands(tile, model_bands=bands, pixel_scale_range_arcsec=(0.01, 2))


@dataclass
class Found:
    objects: pa.Table
    pixels: np.ndarray
    wcs: np.ndarray
    flags: np.ndarray
    blocks: list

    def __getitem__(self, name):
        return self.objects[name].to_numpy()

    def near(self, x, y, within_px):
        return np.flatnonzero(np.hypot(self["x"] - x, self["y"] - y) < within_px)


def read_all(inputs, *, scale=0.2, block_px=4096, model_bands="ugri", **settings):
    """Objects and stamps of the one tile in `inputs`, in order of id."""
    survey = load_survey(inputs, **settings)
    (tile,) = (t for group in survey.groups for t in read_tiles(group, survey.options)[0])
    choice, rows = choice_for(tile, model_bands), None
    if survey.catalogs:
        rows = pa.concat_tables(r for name, r in match_catalog(survey, [tile]) if name)
    blocks = [
        read_block(tile, choice, block, survey.options, pixel_scale_arcsec=scale)
        for block in plan_blocks(tile, choice, block_px=block_px)
    ]
    tables = [find_objects(images, survey.options, rows) for images in blocks]
    cuts = [cut_stamps(*pair) for pair in zip(blocks, tables, strict=True)]
    objects = pa.concat_tables(tables)
    order = np.argsort(objects["id"].to_numpy())
    parts = (
        np.concatenate([getattr(c, name) for c in cuts])[order]
        for name in ("pixels", "wcs", "flags")
    )
    return Found(objects.take(order), *parts, blocks)


def band_pixels(inputs, **settings):
    """The reference band of a small tile, whole."""
    return read_all(inputs, **settings).blocks[0].reference.pixels


def centroid(stamp, half=8):
    """Of the light near the middle of a stamp, as offsets (x, y) from its central pixel."""
    box = np.nan_to_num(stamp[50 - half : 51 + half, 50 - half : 51 + half])
    offsets = np.arange(-half, half + 1)
    return np.array([box.sum(axis=0) @ offsets, box.sum(axis=1) @ offsets]) / box.sum()


_OFF_AXIS = {"CRPIX1": -2500.0, "CRPIX2": 3100.0}
_PV = {"PV1_1": 1.0, "PV1_4": 0.02, "PV1_7": -0.1, "PV2_1": 1.0, "PV2_5": 0.015, "PV2_7": -0.1}
_SIP = {"A_ORDER": 2, "B_ORDER": 2, "A_2_0": 2e-6, "A_1_1": -1e-6, "B_0_2": 3e-6}
WCS_KINDS = {
    "plain": wcs_cards(),
    "rotated": wcs_cards(angle=92, scale=0.168),
    "mirrored": wcs_cards(mirrored=True, angle=30, scale=0.263),
    "sip": wcs_cards() | _OFF_AXIS | _SIP | {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP"},
    "tpv": wcs_cards() | _OFF_AXIS | _PV | {"CTYPE1": "RA---TPV", "CTYPE2": "DEC--TPV"},
    "pv under tan": wcs_cards() | _OFF_AXIS | _PV,
    "swapped axes": wcs_cards(centre=(2, 150)) | {"CTYPE1": "DEC--TAN", "CTYPE2": "RA---TAN"},
    "across ra 0": wcs_cards(centre=(0.003, 47)),
    "pole": wcs_cards(centre=(245, -89.998)),
    "fk5": wcs_cards(centre=(10, 41)) | {"RADESYS": "FK5", "EQUINOX": 2000.0},
    "galactic": wcs_cards() | {"CTYPE1": "GLON-TAN", "CTYPE2": "GLAT-TAN"},
}
