from dataclasses import replace

import numpy as np
import pytest
import torch

from lensfinder_core.members.batches import Feed, augment
from lensfinder_core.members.recipe import MEMBER_RECIPES
from lensfinder_core.nets.dihedral import orient

PAPER = MEMBER_RECIPES["paper"]


def feed(is_lens, loads, *, stamps, member=0):
    def load(rows):
        loads.append(len(rows))
        return torch.from_numpy(rows)

    recipe = replace(PAPER, stamps=stamps)
    return Feed(np.arange(len(is_lens)), is_lens, load, recipe, member=member, block=16)


@pytest.mark.parametrize("lenses", [2, 300, 420])
def test_batches_are_balanced_even_from_a_set_sorted_by_class(lenses):
    is_lens, loads = np.arange(600) < lenses, []
    source = feed(is_lens, loads, stamps=150)
    for step in range(20):
        rows, labels = source.batch(step)
        assert list(is_lens[rows.long()]) == labels.tolist() == [1] * 15 + [0] * 15
    assert len(loads) == 4
    assert max(loads) <= 151


def test_an_epoch_shows_each_stamp_of_a_balanced_set_once():
    source = feed(np.arange(600) % 2 == 0, [], stamps=150)
    seen = torch.cat([source.batch(step)[0] for step in range(20)])
    assert sorted(seen.tolist()) == list(range(600))


def test_a_batch_depends_on_its_step_and_member_alone():
    is_lens = np.arange(600) % 3 == 0
    source = feed(is_lens, [], stamps=150)
    last = [source.batch(step)[0] for step in range(27)][-1]
    assert feed(is_lens, [], stamps=150).batch(26)[0].equal(last)
    assert not feed(is_lens, [], stamps=150, member=1).batch(26)[0].equal(last)


def test_each_stamp_gets_its_own_orientation_gain_and_offset():
    torch.manual_seed(0)
    image = torch.tensor([[0.0, 1.0], [0.3, 0.6]])
    out = augment(image.expand(400, 1, 2, 2), PAPER, "square")
    offset = out.amin((1, 2, 3), keepdim=True)
    gain = out.amax((1, 2, 3), keepdim=True) - offset
    assert [offset.min(), offset.max()] == pytest.approx([-0.1, 0.1], abs=0.01)
    assert [gain.min(), gain.max()] == pytest.approx([0.8, 1.2], abs=0.01)
    found = ((out - offset) / gain).round(decimals=3).flatten(1).unique(dim=0)
    expected = torch.stack([orient(image, g) for g in range(8)]).flatten(1).unique(dim=0)
    torch.testing.assert_close(found, expected)
