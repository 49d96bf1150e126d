"""The work on one block, on the CPU, on a pretended GPU and on a real one."""

import math

import numpy as np
import pytest
import torch

from lensfinder_core import nets
from lensfinder_core.blocks import DeviceBlock
from lensfinder_core.committee import Committee, Scores
from lensfinder_core.cutting import Placement
from lensfinder_core.devices import while_memory_lasts
from lensfinder_core.polar import polar
from lensfinder_core.preprocessing.noise import stamp_noise
from lensfinder_core.screening import Screen
from tests.devices import PretendedGpu

HEIGHT, WIDTH = 400, 500
COPIED, SCALED, TURNED = np.eye(2), np.diag([-0.9, 0.9]), np.array([[1.2, 0.9], [-0.9, 1.2]])


def sky(count, matrices):
    """Noise with a hole, and objects from faint to bright. Each matrix places one band."""
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, WIDTH, count), rng.integers(0, HEIGHT, count)
    placements = []
    for matrix in matrices:
        image = rng.normal(size=(HEIGHT, WIDTH)).astype(np.float32)
        for column, row in zip(x[:20], y[:20], strict=True):
            image[row - 3 : row + 4, column - 3 : column + 4] += rng.uniform(3, 30)
        image[200:210, 300:320] = np.nan
        each, step = np.broadcast_to(matrix, (count, 2, 2)), tuple(matrix.diagonal())
        placements.append(Placement(image, x.astype(float), y.astype(float), each, step))
    return placements, np.ones((count, 2, 101), bool)


def network(channels, widths):
    torch.manual_seed(0)
    return nets.build("polar", channels=channels, widths=widths).eval()


def models(bands, device, *, exact_above=-math.inf):
    members = [network(4 + bands * (bands > 1), [8] * 4)]
    committee = Committee(members, polar, device=device, exact_above=exact_above)
    return Screen(network(4, [8] * 3), -1e3, faintest=20, device=device), committee


def searched(block, count, screen, committee):
    parts = np.split(np.arange(count), range(block.batch_size, count, block.batch_size))
    return screen.sift(map(block.measured, parts), committee.score)


def assert_like_the_cpu(device):
    where = sky(40, [COPIED, SCALED, TURNED])
    here, there = DeviceBlock(*where), DeviceBlock(*where, device)
    expected, found = here.measured(np.arange(40)), there.measured(np.arange(40))
    np.testing.assert_allclose(found.pixels.cpu(), expected.pixels, atol=2e-3)
    for ours, theirs in zip(found[1:], expected[1:], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)
    expected, found = (searched(b, 40, *models(3, str(b.device))) for b in (here, there))
    assert 5 < expected.stopped.sum() < 35
    np.testing.assert_array_equal(found.stopped, expected.stopped)
    np.testing.assert_allclose(found.scores.score, expected.scores.score, rtol=1e-3, atol=1e-4)


def test_a_pretended_gpu_gives_the_stamps_and_scores_of_the_cpu(monkeypatch):
    with PretendedGpu(monkeypatch) as gpu:
        assert_like_the_cpu(gpu.name)


@pytest.mark.gpu
def test_a_gpu_gives_the_stamps_and_scores_of_the_cpu():
    assert_like_the_cpu("cuda")


@pytest.mark.gpu
def test_a_gpus_quick_pass_stays_close_to_float32():
    block = DeviceBlock(*sky(3000, [SCALED]), "cuda")
    quick, exact = (
        searched(block, 3000, *models(1, "cuda", exact_above=above)).scores.score
        for above in (math.inf, -math.inf)
    )
    np.testing.assert_allclose(quick, exact, atol=0.05)


def test_pixels_are_sent_once_and_the_gpu_is_called_under_ten_times_for_1000_objects(monkeypatch):
    count = 2000
    placements, inner = sky(count, [SCALED])
    with PretendedGpu(monkeypatch) as gpu:
        screen, committee = models(1, gpu.name)
        searched(DeviceBlock(*sky(3, [SCALED]), gpu.name), 3, screen, committee)
        gpu.forget()
        searched(DeviceBlock(placements, inner, gpu.name), count, screen, committee)
    assert len(gpu.sent + gpu.fetched) < 10 * count / 1000
    assert 0 < sum(gpu.sent) - placements[0].image.nbytes < 300 * count
    assert sum(gpu.fetched) < 40 * count


@pytest.mark.parametrize("matrix", [COPIED, SCALED, TURNED])
def test_what_a_stamp_shows_does_not_depend_on_its_batch(matrix):
    block = DeviceBlock(*sky(30, [matrix, COPIED]))
    whole = block.measured(np.arange(30))
    for row in range(0, 30, 3):
        for alone, among in zip(block.measured(np.array([row])), whole, strict=True):
            np.testing.assert_array_equal(alone[0], among[row])
    np.testing.assert_array_equal(whole.noise, stamp_noise(whole.pixels.numpy()))
    np.testing.assert_allclose(
        whole.valid_fraction, whole.pixels.isfinite().float().mean((1, 2, 3))
    )


def test_faint_stamps_are_stopped_unseen_but_still_audited(monkeypatch):
    monkeypatch.setattr("lensfinder_core.screening.AUDIT_ONE_IN", 5)
    measured = DeviceBlock(*sky(300, [COPIED])).measured(np.arange(300))
    brightness, pixels = measured.brightness, measured.pixels.numpy()
    for batches in ([measured], np.array_split(pixels, 7)):
        scores, stopped, audit = models(1, "cpu")[0].sift(
            batches, lambda stamps: Scores(stamps[:, 0, 50, 50:51].nan_to_num().numpy())
        )
        np.testing.assert_array_equal(stopped, (brightness > 0) & (brightness < 20))
        assert (np.diff(scores.score[stopped][np.argsort(brightness[stopped])]) >= 0).all()
        audited = np.isfinite(audit)
        assert audited.sum() == pytest.approx(stopped.sum() / 5, rel=0.4)
        np.testing.assert_array_equal(audit[audited], np.nan_to_num(pixels[audited, 0, 50, 50]))


def test_a_ring_that_fills_a_small_field_is_not_taken_for_faint():
    radius = np.hypot(*np.mgrid[-50:51, -50:51])
    ring = 50 * np.exp(-((radius - 13) ** 2) / 30) + np.random.default_rng(0).normal(
        size=(101, 101)
    )
    stamps = np.where(radius < 22, ring, np.nan).astype(np.float32)[None, None]
    screen, committee = models(1, "cpu")
    assert not screen.sift([stamps], committee.score).stopped.any()


def test_work_that_fills_the_gpu_is_halved_until_it_fits():
    def work(size):
        if size > 300:
            raise torch.OutOfMemoryError
        return size

    assert while_memory_lasts(work, 2048, least=256) == 256
    with pytest.raises(torch.OutOfMemoryError):
        while_memory_lasts(work, 2048, least=512)
