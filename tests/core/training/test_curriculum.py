from dataclasses import replace

import numpy as np
import pytest
import torch

from lensfinder_core.committee import Committee
from lensfinder_core.nets.polar import Polar
from lensfinder_core.polar import polar, polar_led
from lensfinder_core.schemes import shown_channels
from lensfinder_core.sim.blurring import blur
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.instruments import draw_conditions
from lensfinder_core.training import flaws
from lensfinder_core.training.curriculum import TRAINING_INSTRUMENTS, simulated_round

SPACE, GROUND = TRAINING_INSTRUMENTS["space"], TRAINING_INSTRUMENTS["ground"]


def blobs(peaks, *, ring=0.0, bands=1):
    """Gaussians on noise of one sigma, and a ring around each."""
    axis = torch.arange(101.0) - 50
    radius = torch.hypot(axis, axis[:, None])
    light = torch.tensor(peaks).view(-1, 1, 1, 1) * torch.exp(-(radius**2) / 18)
    noise = torch.randn(len(peaks), bands, 101, 101, generator=torch.Generator().manual_seed(0))
    return light + ring * torch.exp(-((radius - 9) ** 2) / 8) + noise


def test_members_see_the_further_impostors_and_stamps_of_their_own():
    (_, first), (_, second) = (next(simulated_round(SPACE, m, 0, 240, seed=1)) for m in (0, 3))
    assert {"knot", "star_pair", "lensed_quasar"} <= {*first["kind"], *second["kind"]}
    assert not np.isin(first["index"], second["index"]).any()


def test_space_always_has_vis_and_its_other_bands_are_coarse():
    seen = draw_conditions(Draws(0, range(500)), SPACE)
    assert seen.present[:, 0].all()
    assert len(seen.present.unique(dim=0)) == 8
    assert seen.psf_fwhm_arcsec[:, 1:].median() > 2.5 * seen.psf_fwhm_arcsec[:, 0].median()
    assert (seen.correlation_penalty()[:, 1:] > seen.correlation_penalty()[:, :1]).all()


def test_ground_has_every_band_and_poor_seeing():
    seen = draw_conditions(Draws(0, range(3000)), GROUND)
    assert len(seen.present.unique(dim=0)) > 55
    assert (seen.psf_fwhm_arcsec[:, 2] > 1.6).sum() > 30


def test_a_lopsided_psf_keeps_its_flux():
    instrument = replace(SPACE, bands=("vis",), shallower_mag=(0,), coarse_bands=())
    point = torch.zeros(16, 1, 33, 33)
    point[..., 16, 16] = 1
    for lopsided in (0.0, 0.3):
        seen = draw_conditions(Draws(0, range(16)), replace(instrument, psf_lopsided=lopsided))
        stars = blur(point, seen, 0.1)
        torch.testing.assert_close(stars.sum((1, 2, 3)), torch.ones(16), atol=1e-4, rtol=0)
        assert ((stars - stars.flip(2, 3)).abs().max() > 1e-3) == bool(lopsided)


def test_about_half_of_the_stars_are_clipped_flat_and_few_other_stamps():
    pixels, is_star = blobs([2000.0] * 80), torch.arange(80) < 40
    out = flaws.flawed(Draws(0, range(80)), pixels, *flaws.background(pixels), 0.0, is_star)
    flat = (out == out.amax((2, 3), keepdim=True)).sum((1, 2, 3)) > 4
    assert 12 <= flat[:40].sum() <= 28
    assert flat[40:].sum() <= 6


def test_coarse_bands_add_colour_and_leave_the_shape_to_the_first():
    pixels = blobs([300.0, 50.0], bands=4)
    alone, whole = polar_led(pixels[:, :1]), polar_led(pixels)
    torch.testing.assert_close(whole[:, :4], alone, atol=1e-3, rtol=0)
    assert whole[:, 5:].abs().amax((2, 3)).min() > 0.1
    present = (True, False, True, False)
    masked = pixels.masked_fill(~torch.tensor(present).view(-1, 1, 1), torch.nan)
    shown = list(shown_channels(polar_led, present))
    torch.testing.assert_close(polar_led(pixels[:, list(present)]), polar_led(masked)[:, shown])


@pytest.mark.parametrize("exact_above", [-np.inf, np.inf])
def test_the_prior_lowers_faint_objects_unless_their_arcs_are_bright(exact_above):
    torch.manual_seed(0)
    shy, plain = Polar(channels=4, prior=(3000, 1.5)).eval(), Polar(channels=4).eval()
    plain.load_state_dict(shy.state_dict(), strict=False)
    # They hold 170, 3,000 and 170,000 sigmas; and 170 within a ring of 14,000.
    pixels = torch.cat([blobs([3.0, 53.0, 3000.0]), blobs([3.0], ring=50)])
    scores = [Committee([n], polar, exact_above=exact_above).score(pixels) for n in (shy, plain)]
    faint, even, bright, ringed = scores[0].score - scores[1].score
    assert faint < -3.5
    assert even == pytest.approx(-1.5 * np.log(2), abs=0.2)
    assert min(bright, ringed) > -0.4


def test_a_member_ignores_its_channel_in_training_and_in_scoring():
    torch.manual_seed(0)
    network, inputs = Polar(channels=4, ignores=[2]).eval(), torch.randn(2, 4, 64, 33)
    for run in (network, network.expanded()):
        moved = [(run(inputs + 9 * torch.eye(4)[c].view(-1, 1, 1)) - run(inputs)) for c in (1, 2)]
        assert moved[0].abs().min() > 0
        assert not moved[1].any()
