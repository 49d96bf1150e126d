"""A sheet that comes back credits its importer only with what was typed into it."""

import unicodedata

import pytest

import lensfinder
from lensfinder.storage.grades import Grade, record_grades
from tests.scored_runs import FIRST_ID, make_run, objects

ANN = "Ané; (UCL)"


def ranked(path):
    run = make_run(path, [objects(4, score=[9, 8, 7, 6])])
    lensfinder.rank(run)
    return run


def add(run, row, grader, letter):
    record_grades(run.folder, [Grade(id=str(FIRST_ID + row), grader=grader, grade=letter)])


@pytest.fixture
def run(tmp_path):
    run = ranked(tmp_path / "run")
    for row, grader, letter in ((0, ANN, "A"), (0, "cy", "C"), (1, ANN, "A")):
        add(run, row, grader, letter)
    return run


def imported(run, sheet, tmp_path):
    sheet.write(tmp_path / "sheet.csv", overwrite=True)
    lensfinder.grade(run, import_=tmp_path / "sheet.csv", grader="bo")
    return list(lensfinder.export(run)["grades"])


def test_grades_that_changed_since_the_export_are_neither_credited_nor_restored(run, tmp_path):
    sheet = lensfinder.export(run)
    sheet["grade"][2] = "N"
    add(run, 0, "cy", "A")
    add(run, 1, ANN, None)
    assert imported(run, sheet, tmp_path) == [f"A ({ANN}); A (cy)", "", "N (bo)", ""]


def test_another_run_gets_the_grades_under_their_own_graders(run, tmp_path):
    sheet = lensfinder.export(run)
    sheet["grade"][1] = "B"
    found = imported(ranked(tmp_path / "other"), sheet, tmp_path)
    assert found == [f"A ({ANN}); C (cy)", f"A ({ANN}); B (bo)", "", ""]


@pytest.mark.parametrize(("graders", "claimed"), [(["di"] * 4, False), (["", "di", "", ""], True)])
def test_a_name_claims_an_unchanged_grade_unless_it_was_filled_down(
    run, tmp_path, graders, claimed
):
    sheet = lensfinder.export(run)
    sheet["grader"] = graders
    first, second, *_ = imported(run, sheet, tmp_path)
    assert ("di" in first, "A (di)" in second) == (False, claimed)


@pytest.mark.parametrize("extension", ["csv", "ecsv", "fits", "vot", "parquet"])
def test_an_untouched_export_adds_nothing(run, tmp_path, extension):
    lensfinder.export(run, out=tmp_path / f"sheet.{extension}")
    add(run, 1, "cy", "N")
    assert len(lensfinder.grade(run, import_=tmp_path / f"sheet.{extension}", grader="bo")) == 4


def test_a_respelled_cell_means_the_same_and_an_overwritten_one_is_refused(run, tmp_path):
    sheet = lensfinder.export(run)
    before = list(sheet["grades"])
    sheet["grades"] = [unicodedata.normalize("NFD", x).replace(" ", "\xa0") for x in before]
    assert imported(run, sheet, tmp_path) == before
    sheet["grades"][0] = "a ring?"
    with pytest.raises(lensfinder.InputError, match="Type your own grade under `grade`"):
        imported(run, sheet, tmp_path)
