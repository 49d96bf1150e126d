import numpy as np
import pytest

from lensfinder_core.merging import find_systems, reach_arcsec, sky_points

NO_RING = np.nan


def systems(*detections):
    x, theta_e = np.array(detections, float).T
    return list(find_systems(np.stack([x, 0 * x], axis=1), reach_arcsec(theta_e)))


def test_a_wider_ring_gathers_more_distant_pieces():
    assert systems((0, 1), (5, NO_RING)) == [0, 1]
    assert systems((0, 3), (5, NO_RING), (-5, NO_RING), (30, 3)) == [0, 0, 0, 3]


def test_arcs_on_both_sides_join_their_galaxy_even_if_an_arc_scores_best():
    assert systems((2.5, NO_RING), (0, 2.5), (-2.5, NO_RING)) == [0, 0, 0]


def test_galaxies_without_rings_stay_apart_unless_they_touch():
    assert systems((0, NO_RING), (1, NO_RING), (-2.5, NO_RING)) == [0, 0, 2]


def test_an_arc_between_two_lenses_does_not_weld_them():
    assert systems((0, 1.5), (3, NO_RING), (5, 1.5)) == [0, 0, 2]


def test_worse_detections_never_change_the_systems_of_better_ones():
    random = np.random.default_rng(0)
    points, reach = random.uniform(0, 60, (200, 2)), reach_arcsec(random.uniform(0, 3, 200))
    leader = find_systems(points, reach)
    assert list(find_systems(points[:80], reach[:80])) == list(leader[:80])
    assert list(leader[leader]) == list(leader)


def test_no_detections_make_no_systems():
    assert len(find_systems(np.empty((0, 3)), [])) == 0


@pytest.mark.parametrize(("ra", "dec"), [([359.9995, 0.0005], [0, 0]), ([0, 180], [89.9995] * 2)])
def test_separations_hold_across_ra_zero_and_the_pole(ra, dec):
    first, second = sky_points(ra=ra, dec=dec)
    assert np.linalg.norm(first - second) == pytest.approx(3.6)
