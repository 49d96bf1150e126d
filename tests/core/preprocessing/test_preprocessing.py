import pytest
import torch
from torch.nn import functional

from lensfinder_core.nets.symmetry import orient
from lensfinder_core.preprocessing.background import measure_background
from lensfinder_core.preprocessing.square import foveated, input_channels
from lensfinder_core.schemes import SCHEMES, shown_channels


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def pixels():
    axis = torch.arange(101) - 50
    galaxy = 500 * torch.exp(-torch.hypot(axis - 1.0, 1.4 * axis[:, None]) / 5)
    return 2 * (noise(8, 4, 101, 101) + galaxy) + 7


@pytest.mark.parametrize("unit", [1e-12, 1e6])
def test_the_flux_unit_and_the_sky_level_change_nothing(pixels, unit):
    expected = foveated(pixels)
    assert expected.shape == (8, input_channels(4), 65, 65)
    torch.testing.assert_close(foveated((pixels + 30) * unit), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("orientation", range(1, 8))
def test_it_commutes_with_flips_and_turns(pixels, orientation):
    pixels[..., :20, 30:] = torch.nan
    expected = orient(foveated(pixels), orientation)
    torch.testing.assert_close(foveated(orient(pixels, orientation)), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("padding", [torch.nan, 0.0])
def test_noise_is_measured_in_a_small_field_that_a_galaxy_fills(pixels, padding):
    small = functional.pad(pixels[..., 25:-25, 25:-25], (25,) * 4, value=padding)
    sky, sigma = measure_background(small)
    assert sigma.mean() == pytest.approx(2, rel=0.25)
    assert sky.mean() == pytest.approx(7, abs=4)


def test_correlated_noise_is_not_underestimated():
    smoothed = functional.avg_pool2d(noise(8, 1, 102, 102), 2, 1)
    assert measure_background(smoothed)[1].mean() == pytest.approx(smoothed.std().item(), rel=0.05)


def test_one_band_alone_looks_the_same_in_any_slot(pixels):
    in_g, in_r = torch.full_like(pixels, torch.nan), torch.full_like(pixels, torch.nan)
    in_g[:, 1] = in_r[:, 2] = pixels[:, 0]
    assert measure_background(in_g)[1].isnan()[0].tolist() == [True, False, True, True]
    torch.testing.assert_close(foveated(in_g), foveated(in_r))


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.parametrize("present", [(False, False, True, False), (False, True, False, True)])
def test_bands_that_are_left_out_count_as_invalid_ones(pixels, name, present):
    held = pixels[:, list(present)]
    pixels[:, [not here for here in present]] = torch.nan
    whole = SCHEMES[name](pixels)
    shown = torch.tensor(shown_channels(SCHEMES[name], present) or [True] * whole.shape[1])
    torch.testing.assert_close(SCHEMES[name](held), whole[:, shown], atol=1e-4, rtol=0)
    torch.testing.assert_close(whole[:, ~shown], 0 * whole[:, ~shown], atol=1e-4, rtol=0)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, 0.0, 3.0])
def test_a_blank_stamp_gives_zeros(value):
    assert (foveated(torch.full((1, 1, 101, 101), value)) == 0).all()


def test_stamps_of_another_size_are_refused():
    with pytest.raises(ValueError, match="101"):
        foveated(torch.zeros(1, 1, 64, 64))
