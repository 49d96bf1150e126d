import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from lensfinder_core import nets
from lensfinder_core.nets import band_transfer
from lensfinder_core.radii.prediction import stamp_features
from lensfinder_core.schemes import SCHEMES, channels_of, scheme_name
from lensfinder_core.sim import hosts, light
from lensfinder_core.sim.draws import SHEET_SIGMAS_PX, Draws
from lensfinder_core.sim.injection import add_light, object_canvas
from lensfinder_core.sim.optics import (
    Psf,
    conditions_of,
    measure_correlation,
    measure_psf,
    star_image,
)
from lensfinder_core.sim.populations import Population


def blob(size, sigma, stretch=1.0):
    y, x = np.mgrid[:size, :size] - (size - 1) // 2
    return np.exp(-0.5 * ((x / stretch) ** 2 + y**2) / sigma**2).astype(np.float32)


@pytest.mark.parametrize("psf", [Psf(0.7), Psf(1.3, 1.3, 0.1, 0.3), Psf(0.9, 1.9, -0.2)])
def test_the_psf_is_recovered_from_noisy_off_centre_stars(psf):
    random = np.random.default_rng(0)
    stars = random.normal(5, 1, (12, 101, 101)).astype(np.float32)
    for stamp in stars:
        x, y = 50 + random.uniform(-0.5, 0.5, 2)
        add_light(stamp, 1e4 * star_image(psf, 0.2, 65), x=x, y=y)
    stars[0, 52, 50] = np.nan
    add_light(stars[1], 300 * blob(21, 2), x=58, y=50)
    found = measure_psf(stars, 0.2)
    assert found.fwhm_arcsec == pytest.approx(psf.fwhm_arcsec, rel=0.03)
    assert found.slope == pytest.approx(psf.slope, abs=0.08)
    assert np.abs(star_image(found, 0.2) - star_image(psf, 0.2)).sum() < 0.04


@pytest.mark.parametrize("sigma_px", SHEET_SIGMAS_PX[:5])
def test_the_correlation_of_the_noise_is_recovered(sigma_px):
    white = np.random.default_rng(0).normal(size=(20, 101, 101))
    noise = gaussian_filter(white, sigma_px, axes=(1, 2))
    stamps = noise / noise.std() + galaxy(flux=2e3).numpy()
    stamps[:, :, :9] = np.nan
    assert measure_correlation(stamps * 1e-12) == sigma_px


def test_two_stars_measure_no_psf():
    assert measure_psf(np.stack([blob(101, 2)] * 2), 0.2) is None


@pytest.mark.parametrize(
    "matrix", [np.eye(2), np.diag([3.0, 3.0]), np.diag([-0.7, 0.7]), [[0, -1.2], [1.2, 0]]]
)
def test_added_light_keeps_its_flux_place_and_shape_on_any_grid(matrix):
    image, source, matrix = np.zeros((200, 220), np.float32), blob(64, 2, 2), np.array(matrix)
    add_light(image, source, x=101.3, y=90.0, matrix=matrix)
    y, x = np.mgrid[:200, :220]
    assert image.sum() == pytest.approx(source.sum(), rel=1e-3)
    assert [np.average(axis, weights=image) for axis in (x, y)] == pytest.approx([101.3, 90], 1e-4)
    spreads = [
        np.average((x - 101.3) ** 2, weights=image),
        np.average((y - 90) ** 2, weights=image),
    ]
    assert spreads == pytest.approx(matrix**2 @ [16, 4], rel=0.01)


@pytest.mark.parametrize(("x", "share"), [(0, 0.6), (-40, 0), (500, 0), (49, 0.6)])
def test_light_beyond_the_edge_is_cut_off(x, share):
    image, source = np.zeros((50, 50), np.float32), blob(32, 2)
    add_light(image, source, x=x, y=25)
    assert image.sum() == pytest.approx(share * source.sum(), abs=0.25)


def galaxy(r_eff_px=5.0, flux=3e4):
    axis = torch.arange(-50.0, 51)
    radius2 = axis**2 + axis[:, None] ** 2 + 1
    return flux * light.sersic(radius2, r_eff=torch.tensor(r_eff_px), index=torch.tensor(2.0))


def test_only_bright_whole_galaxies_are_hosts():
    psf, noise = Psf(0.8), torch.randn(101, 101, generator=torch.Generator().manual_seed(0))
    star, masked = torch.from_numpy(star_image(psf, 0.2, 101)) * 3e4, galaxy()
    masked[50, 52] = torch.nan
    stamps = torch.stack(
        [galaxy(), star, galaxy(flux=200), masked, galaxy(flux=1e6), galaxy(60.0, 1e6)]
    )
    stamps = (stamps[:, None] + noise) / 100
    weights = hosts.host_weights(stamps, psf, 0.2)
    assert weights.tolist() == [1, 0, 0, 0, 0, 0]


def test_painted_arcs_lie_at_the_einstein_radius_with_the_stated_signal():
    count, sigma = 48, 0.01
    noise = torch.randn(count, 1, 101, 101, generator=torch.Generator().manual_seed(0))
    pixels = (galaxy(flux=2e3) + noise) * sigma
    pixels[:, :, :3] = torch.nan
    conditions = conditions_of([Psf(0.6)], torch.full((count, 1), sigma), 1e9)
    draws, canvas = Draws(5, np.arange(count)), object_canvas(0.2, (620.0,))
    painted, truth = hosts.paint(draws, canvas, conditions, Population(), pixels)
    assert torch.equal(painted.isnan(), pixels.isnan())
    arcs = (painted - pixels).nan_to_num()[:, 0].numpy() / sigma
    assert np.sqrt((arcs**2).sum((1, 2))) == pytest.approx(truth["arc_snr"], rel=0.01)
    assert truth["arc_snr"].min() > 10
    radius = 0.2 * np.hypot(*np.mgrid[-50:51, -50:51])
    found = (arcs**2 * radius).sum((1, 2)) / (arcs**2).sum((1, 2))
    assert 0.95 < np.median(found / truth["theta_e_arcsec"]) < 1.4


@pytest.mark.parametrize("architecture", ["compact", "dihedral", "polar"])
@pytest.mark.parametrize(("old", "sources"), [(3, [2, 0, None]), (1, [None, 0]), (3, [1])])
def test_a_transplanted_classifier_scores_the_shared_bands_as_before(architecture, old, sources):
    scheme = scheme_name(architecture)

    def build(bands):
        return nets.build(architecture, channels=channels_of(scheme, bands), widths=[8] * 4).eval()

    before, after = shared_bands(old, sources)
    network = build(old)
    moved = band_transfer.transplant(
        network, build(len(sources)), band_transfer.classifier_channels(sources, old, scheme)
    )
    expected = network(SCHEMES[scheme](before))
    assert torch.allclose(
        moved(SCHEMES[scheme](after)), expected, atol=1e-3 * expected.std().item()
    )


def test_a_transplanted_regressor_sees_the_shared_bands_as_before():
    sources = [2, None, 0, None]
    before, after = shared_bands(3, sources)
    old, new = (nets.build("rings", bands=n, pixel_scale_arcsec=0.2).eval() for n in (3, 4))
    new = band_transfer.transplant(old, new, band_transfer.regressor_channels(sources, 3))
    expected = old.encode(stamp_features(old, before))[0]
    assert torch.allclose(new.encode(stamp_features(new, after))[0], expected, atol=1e-5)


def shared_bands(old, sources):
    """The same stamps in the old bands and in the new, with only those that both have."""
    torch.manual_seed(0)
    pixels = torch.randn(4, old, 101, 101) + galaxy() * torch.rand(4, old, 1, 1)
    pixels[:, [band for band in range(old) if band not in sources]] = torch.nan
    absent = torch.full((4, 101, 101), torch.nan)
    return pixels, torch.stack([absent if s is None else pixels[:, s] for s in sources], 1)
