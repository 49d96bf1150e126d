import numpy as np
import pytest
from scipy.stats import ks_2samp

from lensfinder_core.preprocessing.background import measure_background
from lensfinder_core.sim.challenge import ChallengeSimulator
from lensfinder_core.sim.challenge_presets import PRESETS
from tests.experiments.challenge_lenses import COLUMNS, challenge_lenses, simulated_lenses


@pytest.mark.parametrize("name", PRESETS)
def test_lenses_are_distributed_as_in_the_challenges_table(real_data, name):
    theirs, ours = challenge_lenses(real_data, name), simulated_lenses(name, 400)
    assert max(ks_2samp(theirs[column], ours[column]).statistic for column in COLUMNS) < 0.1


@pytest.mark.parametrize("name", PRESETS)
def test_stamps_have_the_challenges_noise_and_masks(name):
    preset = PRESETS[name]
    stamps = ChallengeSimulator(preset, seed=1).draw(range(64))
    noise = measure_background(stamps.pixels)[1].median(0).values
    np.testing.assert_allclose(noise, preset.noise, rtol=0.06)
    assert stamps.pixels.isnan().any() == (name == "challenge-ground")
    assert not stamps.truth["lensed_pixels"][~stamps.truth["is_lens"]].any()
    alone = ChallengeSimulator(preset, seed=1).draw([40]).pixels[0]
    np.testing.assert_allclose(alone, stamps.pixels[40], atol=1e-15, rtol=1e-4)
