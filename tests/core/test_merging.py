import numpy as np
import pytest

from lensfinder_core.merging import find_systems, sky_points


def systems(*detections):
    x, y, flux = np.array(detections, float).T
    return list(find_systems(np.stack([x, y], axis=1), flux))


def test_arcs_on_both_sides_join_their_galaxy_even_if_an_arc_scores_best():
    assert systems((2.5, 0, 10), (-2.5, 0, 9), (0, 0, 100), (30, 0, 5)) == [0, 0, 0, 3]


def test_two_galaxies_of_like_brightness_stay_apart():
    assert systems((0, 0, 100), (3, 0, 80)) == [0, 1]


def test_an_arc_between_two_galaxies_does_not_weld_them():
    assert systems((0, 0, 100), (5, 0, 90), (3, 0, 10)) == [0, 1, 1]


def test_without_fluxes_only_touching_detections_merge():
    assert systems((0, 0, np.nan), (1, 0, np.nan), (0, 3, np.nan)) == [0, 0, 2]


def test_no_detections_make_no_systems():
    assert len(find_systems(np.empty((0, 3)), [])) == 0


@pytest.mark.parametrize(("ra", "dec"), [([359.9995, 0.0005], [0, 0]), ([0, 180], [89.9995] * 2)])
def test_separations_hold_across_ra_zero_and_the_pole(ra, dec):
    first, second = sky_points(ra=ra, dec=dec)
    assert np.linalg.norm(first - second) == pytest.approx(3.6)
