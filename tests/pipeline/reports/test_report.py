import json

import numpy as np
import pyarrow as pa
import pytest

from lensfinder.errors import InputError
from lensfinder.operations.rank import rank
from lensfinder.operations.report import report
from lensfinder.reports.completeness import write_completeness
from lensfinder.reports.pictures import picture
from lensfinder.reports.subtraction import subtract_central_galaxy
from lensfinder.storage.grades import Grade, record_grades
from lensfinder.storage.injections import read_injections, write_injections
from lensfinder.storage.run_outputs import run_outputs
from tests.browser import open_page
from tests.scored_runs import give_radii, make_run, objects, ringed_galaxy

MARKUP = "<img src=x onerror=document.title='run'>"


def ranked_figures(path, tiles, **options):
    run = make_run(path / "run", tiles)
    rank(run, **options)
    report(run, gallery=0)
    return json.loads(run.folder.read("report.json"))


def inject(run):
    """The brighter half of 200 arcs passes any threshold, and ten of the rest are never seen."""
    snr = np.geomspace(5, 500, 200)
    score = np.where(snr > 50, 20, -20).astype(np.float32)
    score[:10] = np.nan
    columns = {"theta_e_arcsec": np.tile([1.0, 2.0], 100), "arc_snr": snr, "score": score}
    columns |= {"lens_mag": np.full(200, np.nan), "lens_flux": np.linspace(1, 2, 200)}
    write_injections(run, pa.table(columns | {"lost": ["not detected"] * 10 + [None] * 190}))


def test_the_report_opens_offline_with_everything_in_it(tmp_path):
    tile = objects(402, dropped=[None] * 400 + ["too_faint"] * 2)
    run = make_run(tmp_path / "run", [tile, None], stamps=True, names=["good", MARKUP])
    best = rank(run)["id"]
    give_radii(run, 1.8)
    inject(run)
    grades = [Grade(id=str(i), grader=MARKUP, grade=g) for i, g in zip(best, "ABN", strict=False)]
    record_grades(run.folder, grades)
    (row,) = report(run, prevalence=0.01)
    assert (row["completeness"], row["graded"], row["graded_lenses"]) == (0.5, 3, 2)
    assert row["expected_purity"] == pytest.approx(0.005 / (0.005 + 0.99 * 0.01))
    assert json.loads(run.folder.read("report.json"))["dropped"] == {"too_faint": 2}

    with open_page(offline=True) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (tmp_path / "run/report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [address]
        cells = (page.locator(f"#rates {x}").all_inner_texts() for x in ("th", "td"))
        shown = {key: cell.split("\n")[0].strip() for key, cell in zip(*cells, strict=True)}
        wanted = {"Candidates": "4", "False per deg²": "64", "Completeness": "50%", "Graded": "3"}
        assert shown.items() >= (wanted | {"Purity at the prevalence": "34%"}).items()
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 14
        ring, stamp = (page.locator(f"#gallery {x}").first.bounding_box() for x in (".ring", "img"))
        assert ring["width"] / stamp["width"] == pytest.approx(3.6 / 12.2, abs=0.02)
        assert MARKUP in page.inner_text("#failed")
        assert MARKUP in page.inner_text("#graders")
        assert "Dropped: too faint\t2" in page.inner_text("#accounting")


def test_a_run_without_candidates_or_a_wcs_has_a_report_that_ranking_keeps_current(tmp_path):
    nowhere = np.full(9, np.nan)
    run = make_run(
        tmp_path / "run", [objects(9, ra=nowhere, dec=nowhere, score=[-9] * 9)], stamps=True
    )
    with pytest.raises(InputError, match="lensfinder rank"):
        report(run)
    rank(run, null="simulated")
    report(run)
    assert "No object passes" in run.folder.read("report.html").decode()
    rank(run, top=1)
    assert run.folder.read("report.html").count(b"<figure>") == 1


@pytest.mark.parametrize(("shift", "warned"), [(0, False), (3, True)])
def test_a_survey_that_outscores_the_simulation_is_called_unlike_it(tmp_path, shift, warned):
    tile = objects(2000)
    tile["score"] += shift
    assert bool(ranked_figures(tmp_path, [tile])["unlike_training"]) == warned


def test_a_clump_of_artefacts_is_pointed_out_and_chance_is_not(tmp_path):
    tile = objects(20_000)
    assert ranked_figures(tmp_path, [tile])["clumps"] == []
    tile["score"][:12], tile["ra"][:12], tile["dec"][:12] = 9, 150.1 + np.arange(12) / 900, 0.1
    (clump,) = ranked_figures(tmp_path, [tile])["clumps"]
    assert clump["ra"] == pytest.approx(150.105, abs=0.005)
    assert clump["candidates"] >= 12


def test_completeness_is_binned_with_lost_lenses_counted_and_goes_stale(tmp_path):
    assert ranked_figures(tmp_path, [objects(400)])["completeness_source"] == "simulated"
    run = make_run(tmp_path / "run", [objects(400)])
    inject(run)
    table = write_completeness(run, run_outputs(run.folder, False))
    by_snr = table[table["quantity"] == "arc_snr"]
    assert list(by_snr["completeness"]) == [0, 0, 0, 1, 1, 1]
    assert by_snr["completeness_high"][0] == pytest.approx(1 - 0.025 ** (1 / by_snr["injected"][0]))
    for quantity in ("all", "theta_e_arcsec", "arc_snr", "lens_flux"):
        assert table["injected"][table["quantity"] == quantity].sum() == 200
    run = make_run(tmp_path / "run", [objects(400)], model="new")
    assert read_injections(run) is None
    rank(run)
    report(run, gallery=0)
    assert (run.folder / "completeness").names() == ["injections.parquet"]


@pytest.mark.parametrize("options", [{}, {"top": 3}])
def test_a_run_in_remote_storage_with_nothing_scored_has_a_report(tmp_path, options):
    run = make_run(f"memory:/{tmp_path}/run", [objects(2, dropped=["masked"] * 2), None])
    rank(run, **options)
    assert list(report(run)["candidates"]) == [0, 0, 0]


def test_subtraction_removes_the_galaxy_and_keeps_a_full_ring():
    galaxy, ring = ringed_galaxy()
    residual = subtract_central_galaxy(galaxy + ring)[0]
    assert np.abs(residual[47:54, 47:54]).max() < 2
    assert residual[ring[0] > 6].mean() > 4


def test_pictures_have_y_up_and_ignore_the_flux_unit():
    pixels = np.zeros((1, 101, 101), np.float32)
    pixels[0, 90, 10] = 50
    image = picture(pixels, [1])
    assert np.unravel_index(image[..., 0].argmax(), (101, 101)) == (10, 10)
    assert np.array_equal(image, picture(pixels * 2.0**-40, [2.0**-40]))
