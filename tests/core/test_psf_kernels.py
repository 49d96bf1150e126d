import numpy as np
import pytest
from scipy.ndimage import center_of_mass

from lensfinder_core.psf_kernels import as_kernel, fwhm_px, moffat, stack_stars
from tests.fits_files import blob, noise


def gaussian(side, sigma, centre=None):
    centre = (side - 1) / 2 if centre is None else centre
    return blob((side, side), centre, centre, flux=1, sigma=sigma).astype(float)


@pytest.mark.parametrize("width", [2.0, 3.5, 11.0])
def test_a_moffat_has_the_width_that_was_asked_for(width):
    assert fwhm_px(moffat(width)) == pytest.approx(width, rel=0.02)


def test_an_odd_psf_is_only_normalised():
    assert as_kernel(7 * gaussian(21, 1.5)) == pytest.approx(gaussian(21, 1.5), abs=1e-7)


@pytest.mark.parametrize(
    ("side", "centre", "step"), [(32, 15.5, 1), (32, 16, 1), (97, 48, 3), (96, 47.5, 4)]
)
def test_even_and_oversampled_psfs_come_out_odd_and_centred(side, centre, step):
    kernel = as_kernel(gaussian(side, 2 * step, centre), step)
    assert len(kernel) % 2 == 1
    assert center_of_mass(kernel) == pytest.approx([len(kernel) // 2] * 2, abs=1e-3)
    assert kernel == pytest.approx(gaussian(len(kernel), 2), abs=1e-3)


def test_a_picture_that_does_not_peak_in_its_middle_is_no_psf():
    assert as_kernel(gaussian(31, 2, centre=8)) is None
    assert as_kernel(np.zeros((31, 31))) is None


def test_a_stack_ignores_galaxies_neighbours_saturation_and_bad_pixels():
    rng, shape = np.random.default_rng(0), (41, 41)
    places = 20 + rng.uniform(-0.5, 0.5, (16, 2))
    sigmas = [2.6] * 3 + [1.6] * 13
    windows = np.array(
        [
            100 + noise(shape, seed) + blob(shape, *place, flux=3000, sigma=sigma)
            for seed, (place, sigma) in enumerate(zip(places, sigmas, strict=True))
        ]
    )
    windows[3] = windows[3].clip(max=170)
    windows[4, 20, 21] = windows[5, :8] = np.nan
    windows[6] += blob(shape, 31, 22, flux=5000, sigma=1.6)
    kernel, used = stack_stars(windows)
    assert used == 11
    assert kernel == pytest.approx(gaussian(len(kernel), 1.6), abs=0.02 * kernel.max())
    assert stack_stars(windows[-2:]) is None
    assert stack_stars(noise((9, *shape))) is None
