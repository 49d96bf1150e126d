"""Masks, noise maps and fill values must take away bad pixels, and nothing else."""

import numpy as np
import pytest
from astropy.io import fits

import lensfinder
from lensfinder.errors import InputError
from tests.fits_files import (
    SHAPE,
    band_pixels,
    blob,
    noise,
    only_tile,
    read_all,
    wcs_cards,
    write_image,
)

PLACES = [(x, y) for x in range(30, 240, 45) for y in range(30, 200, 45)]
LIGHT = sum(blob(SHAPE, x, y, flux=300 + 10 * x) for x, y in PLACES)
SKY = LIGHT + noise()
DETECTED = LIGHT > 1
DP2_PLANES = ["NO_DATA", "INTERPOLATED", "COSMIC_RAY", "SATURATED", "DETECTION_EDGE", "CLIPPED"]
DP2_PLANES += ["REJECTED", "DETECTED", "INEXACT_PSF"]


def masked_sky(folder, mask, pixels=SKY, **cards):
    write_image(folder / "a_r.fits", pixels, **cards)
    write_image(folder / "a_r_mask.fits", mask.astype(np.int16))
    return folder


@pytest.mark.parametrize(
    ("mask", "cards", "bit"),
    [
        (DETECTED * 32 + (noise() > 3), {}, "bit 5 .value 32. would hide most of the sources"),
        (LIGHT > 8, {}, "bit 0 "),
        (DETECTED * 64, {"INSTRUME": "OMEGACAM"}, "bit 6 "),
        (np.full(SHAPE, 4), {}, "bit 2 .value 4. would hide nearly every pixel"),
    ],
)
def test_a_mask_that_covers_the_sources_is_refused_by_its_bit(tmp_path, mask, cards, bit):
    masked_sky(tmp_path, mask, **cards)
    with pytest.raises(InputError, match=rf"a_r_mask\.fits.*{bit}.*mask_bits"):
        read_all(tmp_path)
    assert len(read_all(tmp_path, mask_bits=[9]).objects) == len(PLACES)


def test_masks_of_half_the_sky_of_stars_and_of_cosmic_rays_are_applied(tmp_path):
    hits = noise(seed=1) > 3
    mask = hits | (np.arange(SHAPE[1]) > 100) | (blob(SHAPE, 30, 30) > 0.1)
    found = read_all(masked_sky(tmp_path, mask, SKY + 300 * hits))
    assert len(found.objects) == sum(x < 100 for x, _ in PLACES) - 1


def rubin_coadd(path, planes=DP2_PLANES):
    """The HDUs and cards that `lsst.images` writes for a cell coadd."""
    bit = {name: 1 << n for n, name in enumerate(planes)}
    mask = (DETECTED * bit["DETECTED"] + bit["INEXACT_PSF"]).astype(np.int32)
    mask[3, 4] |= bit["SATURATED"]
    mask[5, 6] |= bit["NO_DATA"]
    names = {f"MSKN{n:04d}": name for n, name in enumerate(planes)}
    names |= {f"MSKM{n:04d}": bit[name] for n, name in enumerate(planes)}
    arrays = {
        "IMAGE": (SKY, wcs_cards() | {"BUNIT": "nJy"}),
        "MASK": (mask, wcs_cards() | names),
        "VARIANCE": (1 + LIGHT / 100, wcs_cards() | {"BUNIT": "nJy2"}),
        "MASK_FRACTIONS/REJECTED": (np.abs(noise()) / 10, {}),
        "NOISE_REALIZATIONS/0": (noise(seed=2), {"BUNIT": "nJy"}),
        "PSF": (np.ones((2, 2, 35, 35)), {}),
    }
    lossless = {"compression_type": "GZIP_2", "quantize_level": 0}
    hdus = [fits.CompImageHDU(a, fits.Header(h), n, **lossless) for n, (a, h) in arrays.items()]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path)
    return path


@pytest.mark.parametrize("planes", [DP2_PLANES, DP2_PLANES[::-1]])
@pytest.mark.parametrize("settings", [{}, {"survey": "generic"}, {"mask_bits": "NO_DATA,SAT"}])
def test_a_rubin_dp2_coadd_is_read_with_its_variance_and_bad_bits(tmp_path, planes, settings):
    found = read_all(rubin_coadd(tmp_path / "deep_coadd_5063_24_r.fits", planes), **settings)
    band = found.blocks[0].reference
    assert len(found.objects) == len(PLACES)
    assert np.argwhere(np.isnan(band.pixels)).tolist() == [[3, 4], [5, 6]]
    assert (band.image.noise.kind, band.image.zero_point) == ("variance", pytest.approx(31.4))


@pytest.mark.parametrize("word", ["noise", "weight"])
def test_a_map_that_is_half_negative_is_no_noise_map(tmp_path, word):
    write_image(tmp_path / "a_r.fits", SKY)
    write_image(tmp_path / f"a_r_{word}.fits", noise(seed=2))
    assert len(read_all(tmp_path).objects) == len(PLACES)
    assert not np.isnan(band_pixels(tmp_path)).any()
    assert "no noise map" in lensfinder.inspect(tmp_path)["note"][-1]


@pytest.mark.parametrize("missing", [-1, -999, 1e-3 * noise()[:, :130]])
def test_a_map_whose_negative_half_marks_missing_pixels_is_kept(tmp_path, missing):
    weight = np.ones(SHAPE, np.float32)
    weight[:, :130] = missing
    write_image(tmp_path / "a_r.fits", SKY)
    write_image(tmp_path / "a_r_weight.fits", weight)
    assert only_tile(tmp_path).images[0].noise.kind == "weight"


@pytest.mark.parametrize(
    ("fill", "region", "sigma"),
    [
        (-999, np.s_[:, 100:], 1),
        (-999, np.s_[:, 10:], 1),
        (-999, np.s_[:, 100], 100),
        (-9999, np.s_[7, 9], 1),
        (-99.9, np.s_[50:52, 50:52], 1e-12),
        (-1, np.s_[:, 100:], 1),
        (99999, np.s_[:, 100:], 1),
        (1e30, np.s_[7, 9], 1),
    ],
)
def test_a_fill_value_is_not_sky(tmp_path, fill, region, sigma):
    pixels, expected = SKY * sigma, SKY * sigma
    pixels[region], expected[region] = fill, np.nan
    np.testing.assert_array_equal(band_pixels(write_image(tmp_path / "a.fits", pixels)), expected)


def test_a_fill_value_is_found_through_lossy_compression(tmp_path):
    pixels = np.where(np.arange(SHAPE[1]) >= 100, np.float32(-999), SKY)
    compressed = {"quantize_method": 1, "quantize_level": -0.25, "dither_seed": 1}
    path = write_image(tmp_path / "a.fits.fz", pixels, compressed=compressed)
    np.testing.assert_array_equal(np.isnan(band_pixels(path)), pixels == -999)


def test_a_fill_value_in_a_stack_of_cutouts_scores_as_no_data(tmp_path):
    stack = np.repeat(SKY[None, 25:126, 25:126], 6, axis=0)
    stack[0, :, 70:], stack[1, :, 70:] = np.nan, -999
    np.save(tmp_path / "a.npy", stack)
    scores = lensfinder.score(tmp_path / "a.npy", pixel_scale=0.2, bands="r")["score"]
    assert scores[1] == pytest.approx(scores[0], abs=1e-4)


@pytest.mark.parametrize(
    "pixels",
    [
        np.minimum(SKY + blob(SHAPE, 100, 100, flux=1e7, sigma=8), 3000),
        np.round(SKY + 1000).astype(np.int16),
        SKY - 5000,
        SKY * np.where(np.arange(SHAPE[1]) < 200, 1e-3, 1).astype(np.float32),
    ],
    ids=["saturated", "integers", "negative sky", "uneven noise"],
)
def test_real_sky_is_not_taken_for_a_fill_value(tmp_path, pixels):
    assert not np.isnan(band_pixels(write_image(tmp_path / "a.fits", pixels))).any()
