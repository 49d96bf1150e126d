import json

import numpy as np
import pytest

import lensfinder
from lensfinder.reports.overlays import overlay
from lensfinder.reports.views import Band, View
from tests.browser import open_page
from tests.scored_runs import give_grades, make_run, ringed_galaxy, with_lenses

A4_PX = 703
"""The width inside the margins."""
CLIPPED = """[...document.querySelectorAll("td, th, img, code, p, figure")]
  .filter((e) => e.getBoundingClientRect().right > (e.closest("section") ?? document.body)
    .getBoundingClientRect().right + 0.5).map((e) => e.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    run = make_run(folder / "my run", [with_lenses(320, 20)], stamps=True)
    rows = lensfinder.rank(run, top=40)
    rows["ra", "dec"][[0, 39]].write(folder / "known.csv")
    give_grades(run, rows["id"][:8], "AABBCANN")
    lensfinder.rank(run, known=folder / "known.csv", top=30)
    lensfinder.report(run, prevalence=0.01, gallery=4)
    return run


@pytest.fixture(scope="module")
def page(run):
    with open_page() as page:
        page.goto(f"file://{run.folder.path}/report.html")
        yield page


@pytest.mark.parametrize(("media", "width"), [("screen", 1280), ("screen", 390), ("print", A4_PX)])
def test_nothing_is_cut_off_or_squeezed(page, media, width):
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 610})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(CLIPPED) == []
    assert page.locator("#known td", has_text="below the threshold").bounding_box()["width"] > 80
    assert all(cell.is_visible() for cell in page.locator("#rates td").all())


def test_the_budget_gives_its_threshold_its_lenses_and_its_command(run, page):
    page.emulate_media(media="screen")
    steps = json.loads(run.folder.read("report.json"))["budget"]
    for top in (5, 25):
        page.fill("#top", str(top))
        text = page.inner_text("#budget")
        assert f"lensfinder rank 'my run' --top {top}" in text
        assert f"{run.candidates()['score'][top - 1]:.2f}," in text
        assert f"are {int(steps[top - 1]['lenses'] + 0.5)} (" in text
        assert f"from the {'grades' if top == 5 else 'scores'}" in text
    page.locator("#slider").press("ArrowRight")
    assert "--top 26" in page.inner_text("#budget")


def test_a_card_gives_its_id_and_position_and_enlarges(run, page):
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 1280, "height": 610})
    card, best = page.locator("figure").first, run.candidates()[0]
    assert f"id {best['id']}" in card.inner_text()
    assert f"{best['ra']:.6f} {best['dec']:+.6f}" in card.inner_text()
    before = card.bounding_box()["width"]
    card.locator("button").click()
    assert card.bounding_box()["width"] > 3 * before


@pytest.mark.parametrize(
    ("matrix", "east", "north"),
    [([-1, 0, 0, 1], "l-6.50", " -6.50"), ([0, 1, 1, 0], " -6.50", "l6.50")],
)
def test_the_compass_follows_the_wcs(matrix, east, north):
    arms = overlay(20, np.array([0, 0, 51, 51, *matrix], float), None).split('"/>')[0].split("M")
    assert east in arms[2]
    assert north in arms[3]


def test_a_colour_depends_on_the_fluxes_and_not_on_the_depth():
    def core(fluxes, noise):
        each = zip("gri", fluxes, noise, (480, 620, 770), strict=True)
        galaxy = ringed_galaxy()[0][1]
        bands = [Band(name, f * galaxy, n, nm, nm**-2, True) for name, f, n, nm in each]
        rgb = View(bands, np.zeros(8)).picture()[48:53, 48:53].mean((0, 1))
        return rgb / rgb.sum()

    assert core((0.3, 1, 2), (1, 1, 1)) == pytest.approx(core((0.3, 1, 2), (0.6, 1, 2)), abs=0.01)
    assert core((0.3, 1, 2), (1, 1, 1)).argmax() == 0
    assert core((1, 1, 1), (1, 1, 1)).argmax() == 2
