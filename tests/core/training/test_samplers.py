from dataclasses import replace

import numpy as np
import pytest
import torch

from lensfinder_core.nets.symmetry import orient
from lensfinder_core.training.recipes import GPU_BATCH, RECIPES
from lensfinder_core.training.samplers import sampler_for, window
from lensfinder_core.training.trainer import augment

PAPER = RECIPES["paper"]


def sampler(is_lens, loads, *, recipe=PAPER, member=0):
    """Its stamps are their own row numbers."""
    recipe = replace(recipe, stamps=150, steps=5)
    classes = [np.flatnonzero(is_lens == value) for value in (True, False)]

    def source(round_, count):
        rows = window(classes, round_, count, seed=(0, member), block=16)
        loads.append(len(rows))
        return [(torch.from_numpy(rows), {"is_lens": is_lens[rows]})]

    return sampler_for(recipe, source, lambda x: x, recipe.schedule(len(is_lens))[1], member)


def batches(source, steps, errors=lambda batch: torch.zeros(len(batch))):
    for step in steps:
        batch = source.batch(step)
        source.observe(step, errors(batch))
        yield batch


@pytest.mark.parametrize("lenses", [2, 300, 420])
def test_batches_are_balanced_even_from_a_set_sorted_by_class(lenses):
    is_lens, loads = np.arange(600) < lenses, []
    for batch in batches(sampler(is_lens, loads), range(20)):
        assert list(is_lens[batch.inputs.long()]) == batch.labels.tolist() == [1] * 15 + [0] * 15
    assert len(loads) == 4
    assert max(loads) <= 150


def test_an_epoch_shows_each_stamp_of_a_balanced_set_once():
    seen = [batch.inputs for batch in batches(sampler(np.arange(600) % 2 == 0, []), range(20))]
    assert sorted(torch.cat(seen).tolist()) == list(range(600))


def test_a_balanced_batch_depends_on_its_step_and_member_alone():
    is_lens = np.arange(600) % 3 == 0
    *_, last = batches(sampler(is_lens, []), range(27))
    assert sampler(is_lens, []).batch(26).inputs.equal(last.inputs)
    assert not sampler(is_lens, [], member=1).batch(26).inputs.equal(last.inputs)


def test_hard_stamps_come_oftener_and_hard_non_lenses_stay_for_later_rounds():
    def errors(batch):
        return (batch.inputs % 30 == 1).float()

    source = sampler(np.arange(600) % 2 == 0, [], recipe=replace(RECIPES["rounds"], batch_size=400))
    drawn = list(batches(source, range(11), errors))
    assert errors(drawn[4]).mean() > 4 * errors(drawn[0]).mean()
    hard = {row for row in drawn[4].inputs.tolist() if row % 30 == 1}
    assert hard <= set(source.carried.inputs.tolist())
    assert not source.carried.labels.any()


def test_a_gpus_batches_take_as_many_steps_and_see_each_stamp_as_often():
    usual = replace(RECIPES["rounds"], steps=3200)
    large = usual.in_batches_of(GPU_BATCH)
    assert large.schedule(0).steps == usual.schedule(0).steps
    assert large.steps * GPU_BATCH == usual.steps * usual.batch_size


def test_each_stamp_gets_its_own_orientation_gain_and_offset():
    torch.manual_seed(0)
    image = torch.tensor([[0.0, 1.0], [0.3, 0.6]])
    out = augment(torch.nn.Identity(), image.expand(400, 1, 2, 2), PAPER)
    offset = out.amin((1, 2, 3), keepdim=True)
    gain = out.amax((1, 2, 3), keepdim=True) - offset
    assert [offset.min(), offset.max()] == pytest.approx([-0.1, 0.1], abs=0.01)
    assert [gain.min(), gain.max()] == pytest.approx([0.8, 1.2], abs=0.01)
    found = ((out - offset) / gain).round(decimals=3).flatten(1).unique(dim=0)
    expected = torch.stack([orient(image, g) for g in range(8)]).flatten(1).unique(dim=0)
    torch.testing.assert_close(found, expected)
