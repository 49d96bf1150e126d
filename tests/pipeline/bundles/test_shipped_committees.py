import math

import numpy as np
import pytest

import lensfinder
from lensfinder.bundles.bundle import SHIPPED, load_bundle, shipped_folder
from lensfinder_core.committee import Committee
from lensfinder_core.metrics import auc, recall_at_rate
from lensfinder_core.nets.symmetry import orient
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.stamps import Simulator


@pytest.fixture(scope="module", params=SHIPPED)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def committee(name):
    bundle = load_bundle(name)
    return Committee(bundle.networks(), bundle.scheme(), exact_above=-math.inf)


@pytest.fixture(scope="module")
def stamps(name):
    return Simulator(INSTRUMENTS[name], seed=77).draw(range(200))


def test_the_bundle_has_five_members_and_its_own_card(name):
    bundle = load_bundle(name)
    assert len(bundle.manifest.committee) == 5
    assert bundle.fingerprint() in (shipped_folder(name) / "README.md").read_text()


def test_the_committee_finds_fresh_simulated_lenses(committee, stamps):
    scores, is_lens = committee.score(stamps.pixels.numpy()).score, stamps.truth["is_lens"]
    assert auc(scores[is_lens], scores[~is_lens]) > 0.92


@pytest.mark.parametrize("orientation", [1, 4, 7])
def test_a_flip_or_a_turn_does_not_move_a_score(committee, stamps, orientation):
    pixels = stamps.pixels[:16]
    turned = committee.score(orient(pixels, orientation).contiguous().numpy()).score
    np.testing.assert_allclose(turned, committee.score(pixels.numpy()).score, atol=0.01)


def test_most_real_kids_candidates_outscore_the_galaxies_of_a_real_field(real_data, tmp_path):
    kids = real_data / "kids"
    lenses = lensfinder.score(sorted(kids.glob("candidates/*.fits")))["score"]
    run = lensfinder.search(
        kids / "field/field_r.fits.fz", tmp_path, catalog=kids / "field_galaxies.csv", top=1
    )
    galaxies = np.concatenate([table["score"] for table in run.scored(["score"])])
    assert recall_at_rate(lenses, galaxies, 0.01) > 0.55
