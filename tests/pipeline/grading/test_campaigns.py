import json

import numpy as np
import pytest
from astropy.table import Table

import lensfinder
from lensfinder.grading import drawing
from lensfinder.grading.session import Session
from lensfinder.storage.campaigns import read_campaigns
from tests.browser import open_page
from tests.scored_runs import FIRST_ID, make_run, objects, with_lenses

LENSES = 200


@pytest.fixture
def run(tmp_path):
    lensfinder.rank(run := make_run(tmp_path / "run", [with_lenses(20_000, LENSES)]))
    return run


def sheet_of(run, path, **options):
    lensfinder.grade(run, sheet=path, **options)
    return Table.read(path)


@pytest.mark.parametrize("held", [drawing.HELD, 2000])
def test_a_graded_sheet_measures_every_threshold(run, tmp_path, monkeypatch, held):
    monkeypatch.setattr(drawing, "HELD", held)
    sheet = sheet_of(run, tmp_path / "sheet.csv", sample=300)
    assert sheet.colnames == ["id", "ra", "dec", "grade", "tags", "comment"]
    everything = lensfinder.export(run, all=True)
    rank_of = dict(zip(everything["id"], everything["rank"], strict=True))
    ranks = np.array([rank_of[key] for key in sheet["id"]])
    assert (len({*ranks}), sorted(ranks)[99], ranks.max() > 10_000) == (300, 100, True)
    assert abs(np.corrcoef(np.log(ranks), np.arange(300))[0, 1]) < 0.2

    sheet["grade"] = np.where(sheet["id"] < FIRST_ID + LENSES, "A", "X")
    sheet["ra", "dec", "grade"].write(tmp_path / "back.csv")
    lensfinder.grade(run, import_=tmp_path / "back.csv")
    rows = lensfinder.rank(run, top=1000)
    row = json.loads(run.folder.read("thresholds.json"))["thresholds"][0]
    truth = (rows["id"] < FIRST_ID + LENSES).sum()
    assert row["lenses_from"] == "grades"
    assert 0.7 * truth < row["lenses_low"] <= truth <= row["lenses_high"] < 1.7 * truth
    assert row["lenses_missed_low"] <= LENSES - truth <= row["lenses_missed_high"]
    assert row["true_rate_low"] <= (1000 - truth) / 19_800 <= row["true_rate_high"]
    assert rows["p_lens"].sum() == pytest.approx(truth, rel=0.15)


def test_a_sheet_with_only_its_lenses_marked_is_no_sample(run, tmp_path):
    sheet = sheet_of(run, tmp_path / "sheet.csv", sample=300)
    sheet["grade"] = np.where(sheet["id"] < FIRST_ID + LENSES, "A", "")
    sheet.write(tmp_path / "back.csv")
    lensfinder.grade(run, import_=tmp_path / "back.csv")
    lensfinder.rank(run, top=1000)
    ranking = json.loads(run.folder.read("thresholds.json"))
    assert ranking["thresholds"][0]["lenses_from"] == "scores"
    assert ranking["thresholds"][0]["lenses"] < 1.2 * LENSES
    assert "Grade those too" in ranking["notes"][0]


def test_a_run_keeps_its_sample_until_the_scores_change(run, tmp_path):
    first = sheet_of(run, tmp_path / "a.csv", sample=50)
    assert list(sheet_of(run, tmp_path / "b.fits")["id"]) == list(first["id"])
    assert len(sheet_of(run, tmp_path / "c.csv", sample=0)) == 200
    assert len(read_campaigns(run)) == 1
    lensfinder.rank(run := make_run(tmp_path / "run", [objects(400)]))
    assert b"no fair sample" in run.folder.read("thresholds.json")
    assert len(sheet_of(run, tmp_path / "d.csv")) == 4


def test_a_sheet_with_typed_grades_is_not_replaced_and_wrong_options_draw_nothing(run, tmp_path):
    (path := tmp_path / "sheet.csv").write_text("id,grade\n1,A\n")
    for options, message in (
        ({"sample": 20, "sheet": path}, "--overwrite"),
        ({"sample": 20, "sheet": tmp_path / "sheet.docx"}, "format"),
        ({"planted": 3}, "--sample"),
        ({"sample": 20, "import_": path}, "separately"),
    ):
        with pytest.raises(lensfinder.InputError, match=message):
            lensfinder.grade(run, **options)
    assert (read_campaigns(run), path.read_text()) == ([], "id,grade\n1,A\n")


def test_numeric_grades_count_with_their_decimals(run, tmp_path):
    ids, path = run.candidates()["id"], tmp_path / "grades.csv"
    rows = [
        (0, "Al", "2.6", "Ring odd"),
        (1, "al", "1.4", ""),
        (1, "Bo", "1.7", ""),
        (2, "Bo", 0, ""),
    ]
    path.write_text(
        "id,grader,grade,tags\n" + "".join(f"{ids[i]},{w},{g},{t}\n" for i, w, g, t in rows)
    )
    for _ in range(2):
        assert len(lensfinder.grade(run, import_=path)) == 4
    best = lensfinder.export(run, out=tmp_path / "out.csv")[:3]
    assert list(best["grade"]) == ["A", "B", "N"]
    assert (best["grades"][1], best["notes"][0]) == ("C (Al); B (Bo)", "ring, odd (Al)")
    assert len(lensfinder.grade(run, import_=tmp_path / "out.csv", grader="Cy")) == 4
    path.write_text(f"id,grade\n{ids[0]},4\n")
    with pytest.raises(lensfinder.InputError, match="3 for A"):
        lensfinder.grade(run, import_=path)


def test_a_co_author_grades_offline_and_planted_lenses_enter_no_count(tmp_path):
    lensfinder.simulate(tmp_path / "sky", kind="survey", bands="g,r", tiles=1, tile_px=500)
    tiles, path = tmp_path / "sky/tiles", tmp_path / "page.html"
    run = lensfinder.search(tiles, tmp_path / "run", top=3, use_bands="r", workers=1)
    lensfinder.grade(run, sample=6, planted=2, psf_fwhm=0.8, sheet=path)
    items = read_campaigns(run)[0].items
    assert sorted(item.kind for item in items) == ["object"] * 6 + ["planted"] * 2 + ["repeat"]
    assert not any(text in path.read_text() for text in ("planted", items[0].id or items[1].id))

    with open_page(offline=True) as page:
        page.goto(path.as_uri())
        page.locator("#title", has_text="Number 1").wait_for()
        page.fill("#grader", "Zoë")
        page.keyboard.press("Enter")
        for number, item in enumerate(items, 1):
            page.locator("#views[aria-busy=false]").wait_for()
            assert page.inner_text("#title") == f"Number {number}"
            assert page.locator("dd, #members li, .ring").count() == 0
            page.fill("#comment", '=1+1, "so"')
            page.click(f"[data-grade={'N' if item.kind == 'object' else 'A'}]")
            if number == 4:
                page.reload()
        page.locator("#end:visible").wait_for()
        with page.expect_download() as download:
            page.click("#download")
        download.value.save_as(tmp_path / "back.csv")

    grades = lensfinder.grade(run, import_=tmp_path / "back.csv")
    assert [tuple(row) for row in grades["grader", "grade", "comment"]] == [
        ("Zoë", "N", '=1+1, "so"')
    ] * 6
    assert lensfinder.status(run).meta["grades"] == {"total": 6, "unmatched": 0}
    lensfinder.rank(run)
    figures = json.loads(run.folder.read("report.json"))
    (record,) = figures["by_grader"]
    assert [record[key] for key in ("planted_found", "repeats", "repeats_agreeing")] == [2, 1, 0]
    assert figures["thresholds"][0]["lenses"] == figures["graded_lenses_out_of_null"] == 0

    best = str(run.candidates()["id"][0])
    alike = Session(run, "x").similar(best, "x")
    assert len({card["id"] for card in alike} - {best}) == len(alike) > 3
    assert Session(run, "x").candidate(0, "x")["bands"] == ["colour", "g", "r"]
