import math
from dataclasses import asdict

import numpy as np
import pytest
from pydantic import TypeAdapter

import lensfinder
from lensfinder.bundles.bundle import SHIPPED, load_bundle, shipped_folder
from lensfinder.bundles.scorer import Scorer
from lensfinder.training.regressors import SHIPPED_RECIPES
from lensfinder_core.metrics import auc, recall_at_rate
from lensfinder_core.nets.symmetry import orient
from lensfinder_core.sim.instruments import Instrument
from lensfinder_core.sim.populations import LENS_KINDS, Population
from lensfinder_core.sim.stamps import Simulator
from lensfinder_core.training.curriculum import PRIORS, TRAINING_INSTRUMENTS


@pytest.fixture(scope="module", params=SHIPPED)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def committee(name):
    return load_bundle(name).committee(exact_above=-math.inf)


@pytest.fixture(scope="module")
def stamps(name):
    return Simulator(TRAINING_INSTRUMENTS[name], seed=77).draw(range(200))


def test_the_bundle_was_made_by_todays_recipe_and_has_its_own_card(name):
    bundle = load_bundle(name)
    recipe, trained_for = bundle.manifest.recipe, TypeAdapter(Instrument).validate_python
    assert trained_for(recipe["stamps"]["instrument"]) == TRAINING_INSTRUMENTS[name]
    assert [tuple(member.prior.terms) for member in bundle.networks()] == [PRIORS[name]] * 5
    assert asdict(SHIPPED_RECIPES[name]).items() <= recipe["regressors"].items()
    assert bundle.fingerprint() in (shipped_folder(name) / "README.md").read_text()


def test_the_committee_finds_fresh_simulated_lenses(committee, stamps):
    scores, is_lens = committee.score(stamps.pixels.numpy()).score, stamps.truth["is_lens"]
    assert auc(scores[is_lens], scores[~is_lens]) > 0.92


@pytest.mark.parametrize("orientation", [1, 4, 7])
def test_a_flip_or_a_turn_does_not_move_a_score(committee, stamps, orientation):
    pixels = stamps.pixels[:16]
    turned = committee.score(orient(pixels, orientation).contiguous().numpy()).score
    np.testing.assert_allclose(turned, committee.score(pixels.numpy()).score, atol=0.01)


def test_the_committee_tells_lensed_quasars_from_other_lenses(name):
    population = Population(lens_fraction=1, quasar_fraction=0.5)
    stamps = Simulator(TRAINING_INSTRUMENTS[name], population, seed=78).draw(range(48))
    named = Scorer.of(name).radii(stamps.pixels.numpy())["kind"].to_numpy()
    for kind in LENS_KINDS:
        assert np.mean(named[stamps.truth["kind"] == kind] == kind) > 0.5


def test_the_screen_passes_what_the_committee_finds_and_stops_much_else(name, committee, stamps):
    pixels, scorer = stamps.pixels.numpy(), Scorer.of(name, screen=True)
    found = committee.score(pixels).score > scorer.bundle.manifest.screen.guards_above
    stopped = scorer.score([pixels])["flags"].to_numpy() > 0
    assert stopped[found & stamps.truth["is_lens"]].sum() <= 1
    assert stopped[~found].mean() > 0.3


def test_the_screen_passes_a_ring_that_fills_a_small_field(name):
    radius = np.hypot(*np.mgrid[-50:51, -50:51])
    light = 50 * np.exp(-((radius - 13) ** 2) / 8) + 300 * np.exp(-radius / 2)
    light += np.random.default_rng(0).normal(size=light.shape)
    pixels = np.where(radius < 22, light, np.nan).astype(np.float32)[None, None]
    scorer = Scorer.of(name, screen=True)
    assert scorer.score([pixels], ["r", "vis"])["flags"].to_pylist() == [0]


def test_most_real_kids_candidates_outscore_the_galaxies_of_a_real_field(real_data, tmp_path):
    kids = real_data / "kids"
    lenses = lensfinder.score(sorted(kids.glob("candidates/*.fits")))["score"]
    run = lensfinder.search(
        kids / "field/field_r.fits.fz", tmp_path, catalog=kids / "field_galaxies.csv", top=1
    )
    galaxies = np.concatenate([table["score"] for table in run.scored(["score"])])
    assert recall_at_rate(lenses, galaxies, 0.01) > 0.55
