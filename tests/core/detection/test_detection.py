import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from lensfinder_core.detection import detect, margin_px, stellar_size_arcsec
from tests.fits_files import SHAPE, blob, field, noise


def places(image, scale=0.2, **options):
    sources = detect(image.astype(np.float32), pixel_scale_arcsec=scale, **options)
    return np.column_stack([sources.x, sources.y])


def lens(theta_e_px, *, image_flux=1500, shape=SHAPE):
    y, x = np.indices(shape) - np.array([100, 120])[:, None, None]
    galaxy = gaussian_filter(90 * np.exp(-np.hypot(x, y) / 5), 1.5)
    ring = np.exp(-0.5 * ((np.hypot(x, y) - theta_e_px) / 1.6) ** 2)
    arcs = ring * sum(np.exp(-0.5 * ((np.arctan2(y, x) - a) / 0.25) ** 2) for a in (-2, 0, 1.7))
    return galaxy + arcs * 3 * image_flux / arcs.sum() + noise(shape)


@pytest.mark.parametrize("theta_e_px", [7, 12, 20])
def test_a_lens_has_one_source_at_its_galaxy(theta_e_px):
    apart = np.hypot(*(places(lens(theta_e_px)) - [120, 100]).T)
    assert apart.min() < 1
    assert (apart < theta_e_px / 2).sum() == 1


@pytest.mark.parametrize("angles", [(0.3, 1.7, 3.4, 4.9), (0, 0.6, 1.2, 1.8, 3.9)])
def test_images_with_no_peak_between_them_become_one_source_at_their_middle(angles):
    x, y = 120 + 5.5 * np.cos(angles), 100 + 5.5 * np.sin(angles)
    images = sum(blob(SHAPE, *at, flux=3000, sigma=1.8) for at in zip(x, y, strict=True))
    image = images + blob(SHAPE, 120, 100, flux=600, sigma=3) + noise()
    np.testing.assert_allclose(places(image), [[120, 100]], atol=1.5)


def test_images_that_outshine_the_lens_do_not_take_its_place():
    images = sum(
        blob(SHAPE, 120 + dx, 100 + dy, flux=4000, sigma=1.5) for dx, dy in [(11, 2), (-9, -3)]
    )
    assert np.hypot(*(places(lens(9, image_flux=0) + images) - [120, 100]).T).min() < 1


@pytest.mark.parametrize("star_x", [145, 180])
def test_a_lens_beside_a_saturated_star_keeps_its_own_centre(star_x):
    y, x = np.indices(SHAPE)
    star = np.minimum(3e4 / (1 + ((x - star_x) ** 2 + (y - 100) ** 2) / 12) ** 2.5, 1e4)
    found = places(lens(9) + star)
    for place in ([120, 100], [star_x, 100]):
        assert np.hypot(*(found - place).T).min() < 1


def test_the_wings_of_a_star_with_a_repaired_core_are_no_sources():
    radius = np.hypot(*(np.indices(SHAPE) - np.array([100, 120])[:, None, None]))
    star = np.select([radius < 6, radius < 12], [1e5, 0], 1e6 / radius.clip(1) ** 3)
    lumps = 1 + 0.1 * gaussian_filter(noise(), 3) / gaussian_filter(noise(), 3).std()
    np.testing.assert_allclose(
        places(np.minimum(star * lumps, 1e5 / (1 + radius / 99)) + noise()), [[120, 100]], atol=1
    )


def test_galaxies_around_a_much_brighter_one_keep_their_rows():
    wanted = [(120, 70), (90, 100), (120, 100), (160, 110)]
    fluxes = [3e3, 1e4, 3e5, 5e3]
    image = sum(blob(SHAPE, *at, flux=f, sigma=3) for at, f in zip(wanted, fluxes, strict=True))
    np.testing.assert_allclose(places(image + noise(), scale=0.1), wanted, atol=0.5)


@pytest.mark.parametrize(("gain", "sky"), [(1e-12, 0), (1e-24, 0), (1e6, 0), (1, 3000)])
def test_neither_the_flux_unit_nor_the_sky_changes_a_source(gain, sky):
    image = field(count=25)[0]
    np.testing.assert_allclose(places((image + sky) * gain), places(image), atol=0.01)


@pytest.mark.parametrize("correlation_px", [0, 1, 2])
def test_noise_alone_gives_no_sources_however_correlated(correlation_px):
    image = gaussian_filter(noise((600, 600)), correlation_px)
    assert len(places(image)) == 0
    assert len(places(image + blob((600, 600), 300, 300, flux=400))) == 1


def test_a_bad_column_is_not_a_string_of_sources():
    image = noise((600, 200))
    image[:, 100:102] += 8
    assert len(places(image)) == 0


def test_a_noisy_strip_is_judged_by_its_rms():
    rms = np.ones((900, 200), np.float32)
    rms[:, 95:107] = 6
    image = noise(rms.shape) * rms
    assert len(places(image)) > 5
    assert len(places(image, rms=rms)) == 0


def test_a_blob_with_thousands_of_peaks_is_flagged_and_the_rest_is_searched():
    image = noise((700, 700)) + blob((700, 700), 650, 650)
    image[50:450, 50:450] += 500
    rng = np.random.default_rng(1)
    image[rng.integers(50, 450, 1500), rng.integers(50, 450, 1500)] += 10 ** rng.uniform(3, 7, 1500)
    sources = detect(image, pixel_scale_arcsec=0.1)
    assert np.hypot(sources.x - 650, sources.y - 650).min() < 0.5
    assert sources.crowded.any()


def test_a_galaxy_that_fills_a_tiny_image_is_found():
    image = noise((50, 50)) + blob((50, 50), 24, 25, flux=2e4, sigma=6)
    np.testing.assert_allclose(places(image), [[24, 25]], atol=1)


def test_a_galaxy_crossed_by_a_masked_column_is_still_found():
    image = noise() + blob(SHAPE, 120, 100, sigma=3)
    image[:, 120:122] = np.nan
    np.testing.assert_allclose(places(image), [[120, 100]], atol=1.5)


def test_sources_depend_only_on_pixels_within_the_stated_reach():
    image, margin = field((400, 500), count=150)[0], margin_px(0.2)
    whole, part = places(image), places(image[:, 203 - margin :]) + np.array([203 - margin, 0])
    assert (whole[:, 0] > 203).sum() > 30
    np.testing.assert_allclose(part[part[:, 0] > 203], whole[whole[:, 0] > 203], atol=1e-9)


def test_flux_and_size_are_those_of_the_source_at_any_binning():
    image = 7 + 0.1 * noise((500, 500)) + blob((500, 500), 251.2, 240.7, flux=1e4, sigma=8)
    for binning in 1, 3:
        found = detect(image, pixel_scale_arcsec=0.05, binning=binning)
        np.testing.assert_allclose([found.x, found.y], [[251.2], [240.7]], atol=0.2)
        assert found.flux == pytest.approx(1e4, rel=0.02)
        assert found.size_arcsec == pytest.approx(8 * 1.177 * 0.05, rel=0.05)


@pytest.mark.parametrize("image", [np.zeros((50, 50)), np.full((50, 50), np.nan), np.ones((2, 9))])
def test_an_empty_image_has_no_sources(image):
    sources = detect(image.astype(np.float32), pixel_scale_arcsec=0.2)
    assert len(sources.x) == 0
    assert stellar_size_arcsec(sources) is None
