"""The work on one block, on the CPU, on a pretended GPU and on a real one."""

import math

import numpy as np
import pytest
import torch

from lensfinder_core import nets
from lensfinder_core.blocks import DeviceBlock
from lensfinder_core.committee import Committee, Scores
from lensfinder_core.cutting import Placement, gather, near_gaps
from lensfinder_core.devices import while_memory_lasts
from lensfinder_core.polar import polar
from lensfinder_core.preprocessing.middle import CELLS, middle_input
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
    members = [network(4 + bands * (bands > 1), [8] * 4)] * 2
    committee = Committee(members, polar, device=device, exact_above=exact_above)
    return Screen([network(4, [8] * 3), centre()], [-1e3, 0.4, -1e3], device=device), committee


def centre():
    """A network whose logit is the light in the very middle."""
    first, _, last = (made := nets.build("screen-dense", inputs=CELLS**2, widths=[2]))[1:4]
    for weights in made.requires_grad_(False).parameters():
        weights.zero_()
    first.weight[:, CELLS**2 // 2], last.weight[0] = torch.tensor([[1, -1], [1, -1]])
    return made


def searched(block, count, screen, committee, how=DeviceBlock.skimmed):
    parts = np.split(np.arange(count), range(block.batch_size, count, block.batch_size))
    batches = (how(block, rows) for rows in parts)
    return screen.sift(batches, lambda stamps, cuts: committee.score(stamps, None, cuts))


def assert_like_the_cpu(device):
    where = sky(40, [COPIED, SCALED, TURNED])
    here, there = DeviceBlock(*where), DeviceBlock(*where, device)
    expected, found = here.measured(np.arange(40)), there.measured(np.arange(40))
    np.testing.assert_allclose(found.pixels.cpu(), expected.pixels, atol=2e-3)
    for ours, theirs in zip(found[2:], expected[2:], strict=True):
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
        alone = block.measured(np.array([row]))
        for name in set(whole._fields) - {"whole"}:
            np.testing.assert_array_equal(getattr(alone, name)[0], getattr(whole, name)[row])
    np.testing.assert_array_equal(whole.noise, stamp_noise(whole.pixels.numpy()))
    np.testing.assert_allclose(
        whole.valid_fraction, whole.pixels.isfinite().float().mean((1, 2, 3))
    )


@pytest.mark.parametrize("matrix", [COPIED, SCALED, TURNED])
def test_middles_alone_give_the_same_facts_and_scores_as_whole_stamps(matrix):
    placements, inner = sky(120, [matrix, COPIED])
    placements[1].image[60:190, 60:190] = 7
    block, rows = DeviceBlock(placements, inner), np.arange(120)
    skimmed, whole = block.skimmed(rows), block.measured(rows)
    assert 10 < (whole.valid_fraction == 1).sum() < 110
    np.testing.assert_array_equal(skimmed.pixels, whole.pixels[..., 24:77, 24:77])
    np.testing.assert_array_equal(skimmed.whole(rows % 2 == 1), whole.pixels[1::2])
    np.testing.assert_array_equal(skimmed.noise > 0, whole.noise > 0)
    np.testing.assert_array_equal(skimmed[3:], whole[3:])
    ways = DeviceBlock.skimmed, DeviceBlock.measured
    found, expected = (searched(block, 120, *models(2, "cpu"), how) for how in ways)
    np.testing.assert_array_equal(found.scores.members, expected.scores.members)


def test_a_window_with_a_gap_is_always_near_one():
    rng = np.random.default_rng(0)
    image = np.where(rng.random((190, 230)) < 2e-4, np.nan, 1).astype(np.float32)
    x, y = rng.integers(-30, 260, (2, 2000))
    near = near_gaps(image, x=x, y=y, reaches=np.full(2000, 10))
    assert near[np.isnan(gather(image, x=x, y=y, size=21)).any(axis=(1, 2))].all()
    assert np.isnan(gather(image, x=x[near], y=y[near], size=53)).any(axis=(1, 2)).all()


def test_faint_stamps_are_stopped_unseen_but_still_audited(monkeypatch):
    monkeypatch.setattr("lensfinder_core.screening.AUDIT_ONE_IN", 5)
    measured = DeviceBlock(*sky(300, [COPIED])).measured(np.arange(300))
    pixels, light = measured.pixels.numpy(), middle_input(measured.pixels)[:, 0, 8, 8].numpy()
    for batches in ([measured], np.array_split(pixels, 7)):
        scores, stopped, audit = models(1, "cpu")[0].sift(
            batches, lambda stamps, _: Scores(stamps[:, 0, 50, 50:51].nan_to_num().numpy())
        )
        np.testing.assert_array_equal(stopped, light < 0.4)
        assert (np.diff(scores.score[stopped][np.argsort(light[stopped])]) >= 0).all()
        audited = np.isfinite(audit)
        assert audited.sum() == pytest.approx(stopped.sum() / 5, rel=0.4)
        np.testing.assert_array_equal(audit[audited], np.nan_to_num(pixels[audited, 0, 50, 50]))


def test_work_that_fills_the_gpu_is_halved_until_it_fits():
    def work(size):
        if size > 300:
            raise torch.OutOfMemoryError
        return size

    assert while_memory_lasts(work, 2048, least=256) == 256
    with pytest.raises(torch.OutOfMemoryError):
        while_memory_lasts(work, 2048, least=512)
