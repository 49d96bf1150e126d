"""What a paper needs: chosen rows, LaTeX, a machine-readable table, a mosaic and the cuts."""

import re
import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from astropy.table import Table

import lensfinder
from lensfinder.errors import InputError
from lensfinder.io.astropy_tables import described
from lensfinder.io.tables import read_positions
from lensfinder.reports.mosaic import draw_mosaic
from lensfinder.selection.candidates import catalog
from lensfinder.storage.journal_tables import to_latex, to_mrt
from lensfinder.storage.rankings import read_selection
from lensfinder.storage.verdicts import Verdicts
from tests.scored_runs import give_grades, give_radii, make_run, objects

AWKWARD = [r"\input{x} 5% & $a_1^2$ #~", "[a]", "*b\n", "Zoë--<|>"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The best 30 of 100. Of the first six, graded ABABCN, the second is known."""
    folder, tile = tmp_path_factory.mktemp("paper"), objects(100, score=10 - np.arange(100) / 5)
    run = make_run(folder / "run", [tile], stamps=True)
    Table({key: tile[key][1:2] for key in ("ra", "dec")}).write(folder / "known.csv")
    lensfinder.rank(run, top=30, known=folder / "known.csv")
    give_radii(run, 1.5)
    give_grades(run, tile["id"][[0, 1, 2, 3, 4, 5, 50]], "ABABCNA")
    return run


def test_rows_are_chosen_by_grade_and_novelty_and_every_step_is_counted(run, tmp_path):
    files = {"cuts": tmp_path / "cuts.ecsv", "cutouts": tmp_path / "cutouts"}
    table = lensfinder.export(run, grade="a,B", new_only=True, prefix="KiDS", **files)
    assert list(table["rank"]) == [1, 3, 4]
    assert table["name"][0] == "KiDS" + run.candidates()["name"][0].removeprefix("LF")
    assert len(list(tmp_path.glob("cutouts/*.png"))) == 3
    assert [tuple(row) for row in Table.read(files["cuts"])] == [
        ("detections", 0, 100),
        ("not among the best 30", 70, 30),
        ("not graded A or B", 26, 4),
        ("known lens", 1, 3),
    ]
    assert (table.meta["CUT3"], table.meta["NCUT3"]) == ("known lens", 1)
    assert list(lensfinder.export(run, all=True, grade=["A"])["rank"]) == [1, 3, 51]


def test_a_name_with_another_prefix_still_finds_its_object(tmp_path):
    run = make_run(tmp_path / "run", [objects(9)])
    lensfinder.rank(run, top=2)
    sheet = lensfinder.export(run, prefix="DES", columns="NAME")
    sheet["grade"] = "A"
    sheet.write(tmp_path / "sheet.csv")
    lensfinder.grade(run, import_=tmp_path / "sheet.csv", grader="x")
    assert list(run.candidates()["grade"]) == ["A", "A"]


def test_the_latex_table_has_the_columns_of_a_paper(run, tmp_path):
    lensfinder.export(run, out=tmp_path / "t.tex", grade="N", prefix="KiDS")
    text = (tmp_path / "t.tex").read_text()
    row = r"KiDS J100033.00$+$000045.0 & 150.137500 & 0.012500 & 9.00 & 1.50 & 0.10 & N \\"
    assert row in text
    assert r" & (deg) & (deg) &  & (arcsec) & (arcsec) &  \\" in text
    assert "% MODEL: mock" in text
    lensfinder.export(run, out=tmp_path / "t.tex", columns="rank,grade")
    written = Table.read(tmp_path / "t.tex")
    assert (written.colnames, len(written)) == (["Rank", "Grade"], 30)


@pytest.fixture
def own_columns():
    columns = {
        "a_note": pa.array(AWKWARD),
        "flux": pa.array([1.25e-12, -3e21, np.nan, np.inf], pa.float32()),
        "count": pa.array([-(2**62) - 1, None, 3, 4]),
        "flag": pa.array([True, False, None, True]),
        "empty": pa.array([np.nan] * 4),
    }
    units = {"flux": "uJy", "count": "100% odd"}
    fields = [described(n, c.type, units.get(n), "[x] ? of it") for n, c in columns.items()]
    return pa.table(columns, pa.schema(fields))


def test_users_text_stays_text_in_latex(own_columns):
    text = to_latex(own_columns, {"WHERE": "a\n\\input{x}"}).decode()
    assert text.startswith("% WHERE: a\\n\\input{x}\n\\begin")
    assert (
        r"\textbackslash{}input\{x\} 5\% \& \$a\_1\^{}2\$ \#$\sim$ & $1.25\times10^{-12}$" in text
    )
    assert r"{[}a] & $-3.00\times10^{21}$ & \dots" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_without_any_package(run, own_columns, tmp_path):
    lensfinder.export(run, out=tmp_path / "a.tex", cuts=tmp_path / "b.tex")
    (tmp_path / "c.tex").write_bytes(to_latex(own_columns, {}))
    paper = r"\documentclass{article}\begin{document}\input a \input b \input c \end{document}"
    subprocess.run(["pdflatex", "-halt-on-error", paper], cwd=tmp_path, check=True, input=b"")


def test_astropy_reads_the_machine_readable_table(run, own_columns, tmp_path):
    table = lensfinder.export(run, out=tmp_path / "t.mrt")
    written = Table.read(tmp_path / "t.mrt", format="ascii.mrt")
    assert written.colnames == table.colnames
    assert list(written["id"]) == list(table["id"])
    assert list(written["name"]) == list(table["name"])
    assert written["theta_e_arcsec"].unit == "arcsec"
    assert read_positions(tmp_path / "t.mrt")["ra"].to_numpy() == pytest.approx(
        table["ra"], abs=1e-7
    )
    own = Table.read(to_mrt(own_columns, {}).decode(), format="ascii.mrt")
    assert own["flux"].unit == "uJy"
    assert own["flux"].tolist() == [
        pytest.approx(1.25e-12, abs=0),
        pytest.approx(-3e21),
        None,
        None,
    ]
    assert own["count"].tolist() == [-(2**62) - 1, None, 3, 4]
    assert own["count"].description.endswith("(in 100% odd)")
    assert (own["flag"].tolist(), own["empty"].mask.all()) == ([1, 0, None, 1], True)
    assert own["a_note"][0] == AWKWARD[0]


def test_the_mosaic_has_a_page_for_each_25_and_no_type_3_font(run, tmp_path):
    lensfinder.export(run, mosaic=tmp_path / "m.pdf")
    data = (tmp_path / "m.pdf").read_bytes()
    assert len(re.findall(rb"/Type /Page\b", data)) == 2
    assert b"/Type3" not in data
    assert b"MODEL = mock" in data


def test_each_panel_has_its_labels_a_true_scale_bar_and_a_compass(run):
    rows = read_selection(run).rows[:1]
    labels = catalog(run, rows, Verdicts.read(run)).to_pylist()
    figure = draw_mosaic(run, rows, [labels[0] | {"name": r"$\nothing$"}])
    assert figure._repr_png_().startswith(b"\x89PNG")
    (axes,) = figure.axes
    assert {"2\N{DOUBLE PRIME}", "N", "E", "A", r"$\nothing$"} < {t.get_text() for t in axes.texts}
    bar, east, north = (
        np.diff(axes.transData.transform(x.get_xydata()).T).ravel() for x in axes.lines
    )
    assert bar[0] / axes.bbox.width * 61 * 0.2 == pytest.approx(2)
    assert (np.sign(east.round()).tolist(), np.sign(north.round()).tolist()) == ([-1, 0], [0, 1])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"grade": "A,D"}, "grade"),
        ({"prefix": "=x()"}, "prefix"),
        ({"columns": "name,zz"}, "'zz' is not among id"),
        ({"mosaic": "m.png"}, r"with \.pdf"),
        ({"out": "m.pdf"}, "--mosaic"),
        ({"cuts": "t.csv"}, "named twice"),
        ({"out": "t.reg", "columns": "ra"}, "no columns"),
    ],
)
def test_a_wrong_option_writes_nothing(run, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        lensfinder.export(run, **{"out": "t.csv"} | options)
    assert not list(tmp_path.iterdir())


def test_to_choose_by_what_the_run_lacks_is_an_error(tmp_path):
    run = make_run(tmp_path / "run", [objects(9)])
    lensfinder.rank(run, top=2)
    for option, cause in ({"grade": "A"}, "has none"), ({"new_only": True}, "--known"):
        with pytest.raises(InputError, match=cause):
            lensfinder.export(run, **option)
    give_grades(run, run.candidates()["id"], "NN")
    with pytest.raises(InputError, match="0 are chosen"):
        lensfinder.export(run, grade="A", mosaic=tmp_path / "m.pdf")


def test_without_a_wcs_objects_go_by_id_and_there_is_no_footprint(tmp_path):
    tile = objects(4, ra=np.full(4, np.nan), dec=np.full(4, np.nan))
    run = make_run(tmp_path / "run", [tile], stamps=True)
    best = lensfinder.rank(run, top=1)["id"][0]
    lensfinder.export(run, out=tmp_path / "t.tex")
    assert f"\n{best} & t0 & " in (tmp_path / "t.tex").read_text()
    assert str(best) in [text.get_text() for text in run.show().axes[0].texts]
    with pytest.raises(InputError, match="no footprint"):
        lensfinder.export(run, footprint=tmp_path / "sky.fits")


def test_a_table_without_rows_keeps_its_headings(own_columns):
    assert r"a\_note & flux" in to_latex(own_columns[:0], {}).decode()
    assert re.search(r"E\d+\.7 +uJy +flux", to_mrt(own_columns[:0], {}).decode())
