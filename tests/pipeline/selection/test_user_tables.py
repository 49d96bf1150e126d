import numpy as np
import pytest
from astropy.table import Table

from lensfinder.errors import InputError
from lensfinder.flags import Flag
from lensfinder.operations.export import export
from lensfinder.operations.grade import grade
from lensfinder.operations.rank import rank
from lensfinder.selection.nulls import check_inputs
from lensfinder.storage.rankings import stored_ranking
from lensfinder.storage.remembered import RankSettings
from tests.scored_runs import FIRST_ID, make_run, objects

TILE = objects(1003, dropped=[None, None, "masked"] + [None] * 1000)
TILE["score"][:2] = 20, -30


def place(index, north_arcsec=0.0):
    return f"{TILE['ra'][index]:.6f},{TILE['dec'][index] + north_arcsec / 3600:.6f}"


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path / "run", [TILE, None])


@pytest.fixture
def table(tmp_path):
    def write(*lines):
        (tmp_path / "table.csv").write_text("\n".join(lines) + "\n")
        return tmp_path / "table.csv"

    return write


def test_each_known_lens_in_the_footprint_has_a_fate(run, table):
    places = [place(0, 1), place(1), place(2), place(3, 9), "150.4,0.1", "330.1,-0.1"]
    known = table(
        "name,RA [deg],DEC [deg],zlens,type,grading,ref",
        *(f'J{i},{at},-,galaxy,confident,"a, b"' for i, at in enumerate(places)),
    )
    candidates = rank(run, known=known)
    assert list(candidates["known", "flags"][0]) == ["J0", Flag.KNOWN]
    assert (len(candidates), stored_ranking(run).null.size) == (11, 1000)
    fates = Table.read(f"{run.folder}/ranking/known_lenses.csv")
    assert list(zip(fates["fate"], fates["rank"].filled(0), strict=True)) == [
        ("candidate", 1),
        ("below the threshold", 1002),
        ("dropped: masked", 0),
        ("not detected", 0),
        ("tile failed", 0),
    ]
    with pytest.raises(InputError, match="is an input"):
        export(run, out=known)
    known.unlink()
    assert list(export(run, all=True)["fpr"][:11]) == list(candidates["fpr"])


def test_a_null_of_scores_leaves_out_rows_labelled_as_lenses(run, table):
    rows = [f"f{i};{score:.2f};0".replace(".", ",") for i, score in enumerate(np.arange(300) / 100)]
    candidates = rank(run, null=table("My blanks", "File;Score;Is lens", *rows, "lens;99;1"))
    (cut,) = stored_ranking(run).thresholds
    assert (cut.null_size, cut.threshold) == (300, pytest.approx(2.96))
    assert set(candidates["null"]) == {"file:table.csv"}


@pytest.mark.parametrize("by", ["id", "ra,dec"])
def test_a_null_may_list_the_runs_own_objects(run, table, by):
    rows = [str(FIRST_ID + i) if by == "id" else place(i) for i in [*range(2, 403), 7]]
    rank(run, null=table(by, *rows))
    (cut,) = stored_ranking(run).thresholds
    assert (cut.null_size, cut.threshold) == (400, pytest.approx(np.sort(TILE["score"][3:403])[-5]))


@pytest.mark.parametrize(
    ("option", "lines", "message"),
    [
        ("known", ["name,ra,dec", "a,1,2", "b,,"], "lens b has no valid position"),
        ("known", ["name,z", "a,1"], "right ascension"),
        ("null", ["mag,z", "1,2"], "no column score"),
        ("null", ["score,label", "1,-1"], "'-1'"),
        ("null", ["id", "5"], "no non-lens with a score"),
    ],
)
def test_an_unusable_table_is_named_with_its_fault(run, table, option, lines, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        rank(run, **{option: table(*lines)})


@pytest.mark.parametrize("option", ["known", "null"])
def test_a_missing_table_is_found_out_before_any_work(run, tmp_path, option):
    with pytest.raises(InputError, match=r"absent\.csv"):
        check_inputs(RankSettings(**{option: tmp_path / "absent.csv"}), run.record)


def test_grades_are_imported_by_id_or_position_and_only_once(run, table):
    rounded = (FIRST_ID + 1) // 10**4 * 10**4
    path = table(
        "ID,RA,Dec,Grade,Grader",
        f"{FIRST_ID},,,a,one",
        f"{FIRST_ID},,,C,two",
        f"{rounded},{place(1)},Not a lens,",
        f"{FIRST_ID + 9},{place(3)},B,",
        f"{FIRST_ID + 4},,,,",
    )
    for _ in range(2):
        grades = grade(run, import_=path, grader="me")
    rows = [(int(row["id"]) - FIRST_ID, row["grader"], row["grade"]) for row in grades]
    assert rows == [(0, "one", "A"), (0, "two", "C"), (1, "me", "N"), (3, "me", "B")]
    assert len((run.folder / "grades").names()) == 1
    assert list(rank(run)["grade", "grades"][0]) == ["B", "A (one); C (two)"]


def test_an_exported_catalog_comes_back_with_only_its_new_grades(run, table, tmp_path):
    first, second = rank(run)[:2]
    grade(run, import_=table("name,grade", f"{first['name']},A"), grader="one")
    edited = export(run)
    edited["grade"][1] = "C"
    edited.write(tmp_path / "edited.csv")
    grades = grade(run, import_=tmp_path / "edited.csv", grader="two")
    assert [tuple(row) for row in grades["id", "grader"]] == [
        (str(first["id"]), "one"),
        (str(second["id"]), "two"),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [("7,A", "match no scored"), (f"{FIRST_ID},B", "two grades"), (f"{FIRST_ID + 1},A-", "'A-'")],
)
def test_one_bad_row_stops_the_whole_import(run, table, row, message):
    with pytest.raises(InputError, match=message):
        grade(run, import_=table("id,grade", f"{FIRST_ID},A", row), grader="me")
    assert (run.folder / "grades").names() == []
