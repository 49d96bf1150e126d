from dataclasses import replace

import numpy as np
import pytest
import torch

import lensfinder
from lensfinder.bundles.bundle import load_bundle
from lensfinder.errors import InputError
from lensfinder.flags import Flag
from lensfinder.training import regressors
from lensfinder_core.radii import RadiusEstimator, adaptation
from lensfinder_core.radii.recipe import RadiusRecipe, simulated_features
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import Simulator
from tests.experiments import hst_radii
from tests.scored_runs import ringed_galaxy

TINY = RadiusRecipe(members=2, stamps=40, steps=2, held_out=60)


def candidates(count, **population):
    return (
        Simulator(INSTRUMENTS["space"], Population(**population), seed=3)
        .draw(np.arange(count))
        .pixels.numpy()
    )


@pytest.fixture(scope="module")
def single():
    """One shipped network, and lenses for it."""
    whole = regressors.load_estimator(load_bundle("space"))
    estimator = RadiusEstimator(whole.networks[:1], whole.calibration.to_json())
    examples = simulated_features(estimator.networks[0], INSTRUMENTS["space"], 800, seed=4)
    return estimator, examples[examples.theta_e_arcsec.isfinite()]


def adapted(single, *, painted=None, **schedule):
    estimator, lenses = single
    plan = replace(adaptation.SCHEDULE, **{"steps": 6, **schedule})
    return adaptation.adapt_radii(
        estimator,
        lenses[:100].features,
        lenses[100:300],
        lenses[300:],
        painted=painted,
        schedule=plan,
    )


def test_regressors_join_a_bundle_and_leave_its_committee_alone(tmp_path):
    base = load_bundle("space")
    first, second = (
        regressors.add_regressors(base, INSTRUMENTS["space"], TINY, out=tmp_path / name)
        for name in "ab"
    )
    assert first.fingerprint() == base.fingerprint()
    assert base.fingerprint("regressors") != first.fingerprint("regressors")
    assert second.fingerprint("regressors") == first.fingerprint("regressors")
    stored = load_bundle(tmp_path / "a")
    assert regressors.simulated_instrument(stored) == INSTRUMENTS["space"]
    radii = regressors.load_estimator(stored).estimate(candidates(3))
    assert (radii.theta_e_err_arcsec > 0).all()


def test_an_instrument_with_other_bands_is_refused(tmp_path):
    with pytest.raises(InputError, match="bands and pixel scale"):
        regressors.add_regressors(load_bundle("space"), INSTRUMENTS["ground"], TINY, out=tmp_path)


def test_a_harmless_adaptation_is_accepted_and_leaves_the_original_alone(single):
    (network,) = single[0].networks
    before = network.vote.weight.clone()
    result = adapted(single, learning_rate=1e-5)
    assert result.accepted, result.reason
    assert torch.equal(network.vote.weight, before)
    assert not torch.equal(result.estimator.networks[0].vote.weight, before)


@pytest.mark.parametrize("with_painted", [False, True])
def test_an_adaptation_that_harms_is_refused(single, with_painted):
    painted = single[1][:100] if with_painted else None
    result = adapted(single, painted=painted, learning_rate=0.01, mmd_weight=100.0)
    assert not result.accepted
    assert result.estimator is single[0]
    assert ("of painted lenses" in result.reason) == with_painted


@pytest.mark.parametrize("lenses", ["simulated", "painted"])
def test_a_smaller_error_does_not_excuse_a_worse_likelihood(lenses):
    figures = {"radius_shift": 0.0}
    for name in {"simulated", lenses}:
        for figure, pair in {"error": (0.06, 0.05), "outliers": (0, 0), "nll": (-1, -1)}.items():
            figures |= {f"{name}_{figure}_before": pair[0], f"{name}_{figure}_after": pair[1]}
    assert adaptation._objection(figures) is None
    worse = figures | {f"{lenses}_nll_after": -0.9}
    assert f"NLL of {lenses} lenses would rise" in adaptation._objection(worse)


def test_candidates_that_are_mostly_not_lenses_are_refused():
    result = regressors.adapt_regressors(
        load_bundle("space"), candidates(250, lens_fraction=0.25), simulations=100
    )
    assert not result.accepted
    assert result.figures["ring_share"] * 250 >= adaptation.FEWEST_RINGS
    assert "show a ring" in result.reason


def test_too_few_candidates_are_refused():
    assert "5 candidates" in regressors.adapt_regressors(load_bundle("space"), candidates(5)).reason


def test_candidates_with_other_radii_are_not_pulled_towards_the_simulated_ones(single):
    estimator, lenses = single
    small = lenses[lenses.theta_e_arcsec < 0.9]
    plan = replace(adaptation.SCHEDULE, steps=25)
    result = adaptation.adapt_radii(estimator, small.features, lenses, lenses[:200], schedule=plan)
    assert abs(result.figures["radius_shift"]) < 0.015


def test_real_hst_lenses_get_their_published_radii(real_data):
    table = hst_radii.measure(real_data / "hst")
    miss = np.abs(np.asarray(table["theta_e_arcsec"]) - table["published"])
    assert np.median(miss / table["published"]) <= 0.05
    assert 0.58 <= np.mean(miss <= np.asarray(table["theta_e_err_arcsec"])) <= 0.8


@pytest.mark.parametrize("model", ["ground", "space"])
def test_a_plain_round_galaxy_is_said_to_have_no_ring(model):
    band, scale = {"ground": ("r", 0.2), "space": ("vis", 0.1)}[model]
    radius = np.hypot(*np.indices((101, 101)) - 50)
    galaxies = [
        peak * np.exp(-0.5 * (radius / width) ** 2) for peak in (30, 300) for width in (3, 6)
    ]
    stamps = np.array([*galaxies, sum(ringed_galaxy())[0]])
    stamps += np.random.default_rng(0).standard_normal(stamps.shape)
    found = lensfinder.score(stamps[:, None], model=model, bands=band, pixel_scale=scale)
    assert list(found["flags"] & Flag.NO_RING > 0) == [True] * 4 + [False]
    assert min((found["theta_e_err_arcsec"] / found["theta_e_arcsec"])[:4]) > 0.3
