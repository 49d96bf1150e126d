"""Both pages in Chromium and in Firefox: on a laptop, on a phone, and printed on A4."""

import shutil
import subprocess

import pytest

import lensfinder
from tests.browser import open_page, serving
from tests.firefox import open_tab
from tests.scored_runs import give_grades, make_run, with_lenses

SIZES = ({"width": 390, "height": 660}, {"width": 1280, "height": 610})
OUTSIDE = """[...document.querySelectorAll("%s")].filter((e) => {
  const box = e.getBoundingClientRect();
  return !box.width || box.left < 0 || box.right > innerWidth || box.bottom > %s;
}).map((e) => e.outerHTML.slice(0, 80))"""
SHOWS = """new Promise((done) => {
  const idle = () => document.querySelector("[aria-busy=false]");
  setInterval(() => idle() && document.body.innerText.includes(%r) && done(true), 20);
  setTimeout(done, 30000);
})"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = make_run(tmp_path_factory.mktemp("pages") / "run", [with_lenses(320, 20)], stamps=True)
    give_grades(run, lensfinder.rank(run, top=9)["id"][:4], "AABN")
    lensfinder.report(run, prevalence=0.01, gallery=2)
    return run


@pytest.fixture(scope="module", params=[open_page, open_tab], ids=["chromium", "firefox"])
def page(request):
    with request.param() as page:
        yield page


def printed_words(page):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext on PATH")
    command = ["pdftotext", "-raw", "-", "-"]
    done = subprocess.run(command, input=page.pdf(format="A4"), capture_output=True, check=True)
    return done.stdout.decode().split()


def test_the_report_fits_works_and_prints_every_column(run, page):
    page.goto(f"file://{run.folder.path}/report.html")
    for size in SIZES:
        page.set_viewport_size(size)
        assert page.evaluate(OUTSIDE % ("td, img, code, input", "Infinity")) == []
    assert "rank run --top 9" in page.evaluate("document.getElementById('budget').innerText")
    cells = page.evaluate("document.getElementById('rates').innerText")
    # A word that is broken at a hyphen comes out of the PDF in pieces.
    assert set(cells.split()) - {"False-positive"} <= set(printed_words(page))


def test_the_grading_page_fits_grades_and_prints(run, page, tmp_path, request):
    grader = request.node.callspec.id
    lensfinder.grade(run, sheet=(offline := tmp_path / "page.html"))
    with serving(run) as server:
        for url in (offline.as_uri(), server.url):
            page.goto(f"{url}?grader={grader}")
            for rank, size in enumerate(SIZES, 1):
                assert page.evaluate(SHOWS % f"Rank {rank}")
                page.set_viewport_size(size)
                needed = "#grader, #views figure img, [data-grade], #mosaic"
                assert page.evaluate(OUTSIDE % (needed, "innerHeight")) == []
                page.keyboard.type("b")
            assert page.evaluate(SHOWS % "2 of 9")
        assert lensfinder.export(run)["grades"][1].count(f"B ({grader})") == 1
        words = set(printed_words(page))
        page.goto("about:blank")
    assert {str(run.candidates()["id"][2]), "subtracted", "artefact"} <= words
    assert "Undo" not in words
