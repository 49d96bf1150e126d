import numpy as np
import pytest

from lensfinder_core.cutting import Placement, gather
from lensfinder_core.resampling import cut
from tests.fits_files import blob, centroid, noise


def cut_one(image, x, y, matrix):
    matrix = np.array(matrix, float)
    step = tuple(matrix.diagonal()) if matrix.diagonal().all() else (1.0, 1.0)
    return cut(Placement(image, np.array([x], float), np.array([y], float), matrix[None], step))[0]


@pytest.mark.parametrize("shape", [(150, 170), (40, 30)])
@pytest.mark.parametrize(("x", "y"), [(75, 70), (10, 10), (0, 149), (-30, 20), (500, -500)])
def test_a_window_is_the_image_padded_with_nan(shape, x, y):
    image = noise(shape)
    padded = np.pad(image, 600, constant_values=np.nan)
    window = gather(image, x=np.array([x]), y=np.array([y]))[0]
    np.testing.assert_array_equal(window, padded[y + 550 : y + 651, x + 550 : x + 651])
    np.testing.assert_array_equal(cut_one(image, x, y, np.eye(2)), window)


def test_changing_a_stamp_leaves_the_image_alone():
    image = noise((101, 101))
    gather(image, x=np.array([50]), y=np.array([50]))[:] = 0
    np.testing.assert_array_equal(image, noise((101, 101)))


@pytest.mark.parametrize(
    "matrix",
    [np.eye(2) * s for s in (0.5, 1, 1.19, 3.3)]
    + [[[-1, 0], [0, 1]], [[0, 1], [1, 0]], [[0.8, 0.6], [-0.6, 0.8]], [[2, 2], [-2, 2]]],
)
def test_resampling_keeps_flux_and_position(matrix):
    stamp = cut_one(blob((400, 400), 200.3, 190.6, sigma=1.5), 200.3, 190.6, matrix)
    assert np.nansum(stamp) == pytest.approx(1000, rel=0.005)
    np.testing.assert_allclose(centroid(stamp, 14), 0, atol=0.04)


@pytest.mark.parametrize("matrix", [np.eye(2) * 1.3, [[0.8, 0.6], [-0.6, 0.8]]])
def test_a_hole_neither_spreads_nor_darkens_the_sky_around_it(matrix):
    image = np.full((300, 300), 100, np.float32)
    image[140:150, 140:150] = np.nan
    stamp = cut_one(image, 150.4, 150.4, matrix)
    area = abs(np.linalg.det(matrix))
    assert np.isnan(stamp).sum() * area == pytest.approx(100, rel=0.25)
    np.testing.assert_allclose(stamp[~np.isnan(stamp)], 100 * area, rtol=1e-4)


def test_shrinking_averages_the_noise():
    stamp = cut_one(noise((500, 500)), 250, 250, np.eye(2) * 4)
    assert 0.7 * 4 < stamp.std() <= 4
