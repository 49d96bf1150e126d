from dataclasses import replace

import numpy as np
import pytest
import torch

from lensfinder_core.metrics import auc
from lensfinder_core.preprocessing.background import measure_background
from lensfinder_core.sim.colours import galaxy_fluxes
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.instruments import INSTRUMENTS, draw_conditions, draw_noise
from lensfinder_core.sim.populations import KINDS, LENS_KINDS, Population
from lensfinder_core.sim.stamps import DETECTABLE_SNR, Simulator


@pytest.fixture(scope="module", params=list(INSTRUMENTS))
def simulator(request):
    return Simulator(INSTRUMENTS[request.param], seed=5)


@pytest.fixture(scope="module")
def stamps(simulator):
    return simulator.draw(range(400))


def assert_same_stamps(first, second):
    noise = measure_background(second)[1][..., None, None]
    torch.testing.assert_close(first / noise, second / noise, equal_nan=True, atol=0.1, rtol=1e-3)


def test_a_stamp_does_not_depend_on_its_batch(simulator, stamps):
    rows = [399, 7, 120, 33, 250]
    assert_same_stamps(simulator.draw(rows).pixels, stamps.pixels[rows])


def test_another_seed_gives_other_stamps(simulator, stamps):
    other = replace(simulator, seed=6).draw(range(20))
    assert not np.isin(other.truth["psf_fwhm_arcsec"], stamps.truth["psf_fwhm_arcsec"]).any()


def test_every_kind_is_drawn_and_has_valid_pixels(simulator, stamps):
    missing = {"knot", "star_pair"}
    missing |= set() if simulator.instrument.compact_disk_share else {"compact_disk"}
    assert set(KINDS) - set(stamps.truth["kind"]) == missing
    assert not stamps.pixels.isinf().any()
    assert measure_background(stamps.pixels)[1].isfinite().any(1).all()


def test_only_lenses_with_detectable_arcs_are_labelled_so(stamps):
    truth, lens = stamps.truth, stamps.truth["is_lens"]
    assert np.isin(truth["kind"][lens], LENS_KINDS).all()
    assert (truth["arc_snr"][lens] >= DETECTABLE_SNR).all()
    assert (truth["theta_e_arcsec"][lens] >= 0.4).all()
    assert np.isnan(truth["theta_e_arcsec"][~np.isin(truth["kind"], LENS_KINDS)]).all()


def test_brightness_does_not_tell_lenses_from_ellipticals(stamps):
    sky, noise = (value[..., None, None] for value in measure_background(stamps.pixels))
    light = ((stamps.pixels - sky) / noise)[..., 40:61, 40:61].nansum((1, 2, 3)).numpy()
    plain = np.isin(stamps.truth["kind"], ["elliptical", "companions"])
    assert auc(light[stamps.truth["is_lens"]], light[plain]) == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("fraction", [0, 1])
def test_lenses_alone_or_none_can_be_drawn(fraction):
    simulator = Simulator(INSTRUMENTS["space"], Population(lens_fraction=fraction))
    assert (simulator.draw(range(24)).truth["is_lens"] == bool(fraction)).all()


def test_ground_stamps_come_in_every_subset_of_the_bands():
    present = draw_conditions(Draws(0, range(3000)), INSTRUMENTS["ground"]).present.flatten(1)
    assert present.any(1).all()
    assert len(present.unique(dim=0)) == 15


def test_correlated_noise_is_charged_against_the_arcs():
    draws = Draws(0, range(400))
    conditions = draw_conditions(draws, INSTRUMENTS["space"])
    conditions = replace(conditions, noise_sheet=0 * conditions.noise_sheet + 2)
    noise = draw_noise(draws, conditions, 30)
    assert noise.std() == pytest.approx(1, abs=0.02)
    penalty = conditions.correlation_penalty().mean().item()
    assert noise.sum((2, 3)).var() / 900 == pytest.approx(penalty, rel=0.2)


def test_passive_galaxies_are_redder_than_lensed_sources():
    draws, canvas = Draws(0, range(50)), INSTRUMENTS["ground"].canvas(8)
    ones = torch.ones(50, 1, 1, 1)
    lens = galaxy_fluxes(draws, canvas, mag=20 * ones, redshift=0.5 * ones, age=1.0)
    source = galaxy_fluxes(draws, canvas, mag=20 * ones, redshift=2 * ones, age=0.0)
    assert (lens[:, 3] / lens[:, 1]).min() > 3 * (source[:, 3] / source[:, 1]).max()


@pytest.mark.gpu
def test_a_gpu_draws_the_same_stamps(simulator, stamps):
    drawn = replace(simulator, device="cuda").draw(range(32))
    assert drawn.pixels.is_cuda
    assert_same_stamps(drawn.pixels.cpu(), stamps.pixels[:32])
