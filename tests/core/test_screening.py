import math

import numpy as np
import pytest
import torch

from lensfinder_core import nets, screening
from lensfinder_core.committee import Committee, Scores
from lensfinder_core.nets.symmetry import orient
from lensfinder_core.polar import polar
from lensfinder_core.preprocessing.screen_input import screen_input
from lensfinder_core.training import distillation
from lensfinder_core.training.recipes import Recipe
from tests.rings import rings_and_blanks, trained


@pytest.fixture(scope="module")
def pixels():
    return rings_and_blanks(700, 0)[0].numpy()


@pytest.fixture(scope="module")
def screen(pixels):
    torch.manual_seed(0)
    network = nets.build(distillation.ARCHITECTURE, **distillation.OPTIONS)
    with torch.no_grad():
        for _ in range(40):
            network(screen_input(torch.from_numpy(pixels[:16])))
    logits = screening.Screen(network.eval(), 0.0).margins(pixels)
    return screening.Screen(network, float(np.median(logits)))


def corners(pixels):
    """A committee of two whose verdicts name their stamp, and are often very low."""
    return Scores(20 * np.asarray(pixels)[:, 0, 0, :2])


def test_stopped_stamps_score_below_all_that_pass_in_the_screens_order(screen, pixels):
    scores, stopped, _ = screen.sift(np.array_split(pixels, 9), corners)
    assert 0.4 < stopped.mean() < 0.6
    assert scores.score[stopped].max() < screening.FLOOR <= scores.score[~stopped].min()
    expected = corners(pixels).members.clip(min=screening.FLOOR)
    np.testing.assert_array_equal(scores.members[~stopped], expected[~stopped])
    order = np.argsort(screen.margins(pixels)[stopped])
    assert (np.diff(scores.score[stopped][order]) >= 0).all()


def test_a_screen_may_stop_every_stamp(screen, pixels):
    committee = Committee([nets.build("polar", channels=4)], polar)
    worst = pixels[[screen.margins(pixels[:20]).argmin()]]
    scores, stopped, audit = screen.sift([worst], committee.score)
    assert stopped.all()
    assert np.isnan(audit).all()
    assert scores.score < screening.FLOOR


def test_a_few_stopped_stamps_are_audited_however_they_are_batched(screen, pixels, monkeypatch):
    monkeypatch.setattr(screening, "AUDIT_ONE_IN", 7)
    _, stopped, audit = screen.sift([pixels], corners)
    audited = np.isfinite(audit)
    assert audited.sum() == pytest.approx(stopped.sum() / 7, rel=0.4)
    assert stopped[audited].all()
    np.testing.assert_array_equal(audit[audited], corners(pixels).score[audited])
    np.testing.assert_array_equal(screen.sift(np.array_split(pixels, 30), corners).audit, audit)


def test_the_screens_input_ignores_the_flux_unit_absent_bands_and_bad_pixels(pixels):
    stamps = torch.from_numpy(pixels[:8])
    expected = screen_input(stamps)
    torch.testing.assert_close(screen_input(stamps * 1e-12), expected, atol=2e-3, rtol=0)
    torch.testing.assert_close(screen_input(torch.cat([stamps * torch.nan, stamps], 1)), expected)
    torch.testing.assert_close(
        screen_input(orient(stamps, 1)), expected.roll(-8, 2), atol=2e-3, rtol=0
    )
    holed = stamps.clone()
    holed[..., ::3, 80] = torch.nan
    assert (screen_input(holed) - expected)[:, 0].abs().max() < 0.15
    assert screen_input(stamps * torch.nan).isfinite().all()


def test_the_screens_input_stacks_bands_alike_with_and_without_invalid_pixels(pixels):
    stamps = torch.from_numpy(pixels[:24]).view(8, 3, 101, 101) * torch.tensor(
        [[[1.0]], [[5]], [[9]]]
    )
    with_absent = torch.cat([stamps + 3, stamps[:, :1] * torch.nan], 1)
    torch.testing.assert_close(screen_input(with_absent), screen_input(stamps), atol=2e-3, rtol=0)


def test_a_distilled_screen_stops_blanks_and_passes_what_its_committee_finds(pixels, monkeypatch):
    monkeypatch.setattr(distillation, "FEWEST_LENSES", 50)
    member = trained("polar", rings_and_blanks(128, 0))
    committee = Committee([member], polar, exact_above=-math.inf)
    scores = committee.score(pixels[:200]).score

    def source(round_, count):
        return [rings_and_blanks(count, round_)]

    null = np.full(10, scores.mean(), np.float32)
    assert distillation.distil(committee, source, Recipe(stamps=100), null) is None
    made = distillation.distil(committee, source, Recipe(stamps=300, steps=30), null)
    passes = screening.Screen(made.network, made.cut).margins(pixels[:200]) >= 0
    assert passes[1::2].mean() > 0.95
    assert passes[::2].mean() < 0.1
    bright = screening.brightness_of(torch.from_numpy(pixels[:200])) >= made.faintest
    assert bright[1::2].mean() > 0.95 > bright[::2].mean()
