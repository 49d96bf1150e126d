import numpy as np
import pytest
import torch

from lensfinder_core.preprocessing.background import measure_background
from lensfinder_core.preprocessing.noise import stamp_noise


@pytest.mark.parametrize("gain", [1e-12, 1, 1e37])
def test_the_stored_noise_is_the_one_that_scoring_uses(gain):
    pixels = (np.random.default_rng(0).normal(size=(20, 2, 101, 101)) * gain).astype(np.float32)
    pixels[1, 0], pixels[2, :, :60], pixels[3, 1, :, 30:] = np.nan, np.nan, 0
    pixels[4], pixels[5, :, 9:], pixels[6, :, 12:, :], pixels[7] = 3, np.nan, 0, pixels[7].round()
    expected = measure_background(torch.from_numpy(pixels))[1].numpy()
    np.testing.assert_allclose(stamp_noise(pixels), expected, rtol=1e-6)
    assert np.isnan(expected[4]).all()
