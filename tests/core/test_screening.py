import math

import numpy as np
import pytest
import torch

from lensfinder_core import nets, screening
from lensfinder_core.committee import Committee, Scores
from lensfinder_core.nets.symmetry import orient
from lensfinder_core.polar import polar
from lensfinder_core.preprocessing.middle import middle_input
from lensfinder_core.preprocessing.screen_input import screen_input
from lensfinder_core.training import distillation
from lensfinder_core.training.recipes import Recipe
from tests.rings import rings_and_blanks, trained


@pytest.fixture(scope="module")
def pixels():
    return rings_and_blanks(700, 0)[0].numpy()


@pytest.fixture(scope="module")
def network(pixels):
    torch.manual_seed(0)
    network = nets.build("polar", **distillation.DESIGNS[0].options)
    with torch.no_grad():
        for _ in range(40):
            network(screen_input(torch.from_numpy(pixels[:16])))
    return network.eval()


@pytest.fixture(scope="module")
def screen(network, pixels):
    logits = screening.Screen([network], [0.0]).margins(pixels)
    return screening.Screen([network], [float(np.median(logits))])


def corners(pixels, early_cuts=None):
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
    scores, stopped, audit = screen.sift([worst], lambda p, cuts: committee.score(p, None, cuts))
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
    made = distillation.distil(committee, source, Recipe(stamps=300, steps=12), null)
    screen = screening.Screen(made.networks, made.cuts)
    margins = [screen.margins(pixels[:200], place) for place in (0, 1)]
    for passes in np.array([*margins, scores - made.cuts[2]]) >= 0:
        assert passes[1::2].mean() > 0.95
        assert passes[::2].mean() < 0.1


def test_the_committees_first_half_stops_the_hopeless_and_is_audited(network, pixels, monkeypatch):
    monkeypatch.setattr(screening, "AUDIT_ONE_IN", 5)
    torch.manual_seed(0)
    members = [nets.build("polar", channels=4, widths=[8] * 4).eval() for _ in range(4)]
    committee, asked = Committee(members, polar, exact_above=-math.inf), []
    whole = committee.score(pixels[:200])
    cut = float(np.median(whole.early))
    lenient = screening.Screen([network], [-5, cut])

    def ask(stamps, cuts):
        asked.append(committee.score(stamps, None, cuts))
        return asked[-1]

    scores, stopped, audit = lenient.sift(np.array_split(pixels[:200], 3), ask)
    np.testing.assert_array_equal(stopped, whole.early < cut)
    np.testing.assert_array_equal(scores.members[~stopped], whole.members[~stopped])
    np.testing.assert_allclose(scores.kinds[~stopped], whole.kinds[~stopped], atol=1e-6)
    assert scores.score[stopped].max() < screening.FLOOR
    audited = np.isfinite(audit)
    assert audited.sum() == pytest.approx(stopped.sum() / 5, rel=0.5)
    np.testing.assert_array_equal(audit[audited], whole.score[audited])
    spared = np.isnan(Scores.joined(asked).members[:, 2:]).all(axis=1)
    np.testing.assert_array_equal(spared, stopped & ~audited)


def test_the_middles_input_ignores_the_flux_unit_absent_bands_and_the_rim(pixels):
    stamps = torch.from_numpy(pixels[:8])
    expected = middle_input(stamps)
    torch.testing.assert_close(middle_input(stamps * 1e-12 + 1e-11), expected, atol=2e-3, rtol=0)
    torch.testing.assert_close(middle_input(torch.cat([stamps * torch.nan, stamps], 1)), expected)
    assert torch.equal(middle_input(stamps[..., 24:77, 24:77].clone()), expected)
    assert middle_input(stamps * torch.nan).isfinite().all()
