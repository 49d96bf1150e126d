import csv
import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits, votable
from astropy.table import Table
from astropy.wcs import WCS
from PIL import Image

from lensfinder.errors import InputError
from lensfinder.flags import MEANINGS
from lensfinder.operations.export import export
from lensfinder.operations.rank import rank
from lensfinder.storage.catalogs import CATALOG_COLUMNS, iau_names, to_csv
from lensfinder.storage.grades import Grade, record_grades
from tests.scored_runs import make_run, objects

TABLES = ["csv", "ecsv", "fits", "vot", "parquet"]
AWKWARD = ['=HYPERLINK("x")', "../up", "a,b\n}; <c>", "Zoë", "-12"]


def read(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pydict()
    return Table.read(path)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = make_run(tmp_path_factory.mktemp("export") / "run", [objects(4000)])
    rank(run)
    return run


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    tile = objects(5, id=AWKWARD, score=[9, 8, 7, 6, 5])
    run = make_run(tmp_path_factory.mktemp("text") / "run", [tile], stamps=True, names=["@tile"])
    rank(run)
    record_grades(run.folder, [Grade(id="Zoë", grader="Émile", grade="B")])
    return run


@pytest.mark.parametrize("extension", TABLES)
def test_every_format_keeps_ids_and_positions_exactly(run, tmp_path, extension):
    returned = export(run, out=tmp_path / f"c.{extension}")
    written = read(tmp_path / f"c.{extension}")
    assert len(returned) == 40
    for column in ("id", "ra", "dec", "rank", "name"):
        assert list(written[column]) == list(run.candidates()[column])


def test_units_descriptions_and_provenance_go_where_the_format_holds_them(run, tmp_path):
    for extension in TABLES:
        export(run, out=tmp_path / f"c.{extension}")
    for name in ("c.ecsv", "c.fits", "c.vot"):
        assert Table.read(tmp_path / name)["theta_e_arcsec"].unit == "arcsec"
    for name in ("c.ecsv", "c.fits"):
        meta = Table.read(tmp_path / name).meta
        assert (meta["MODEL"], meta["NULL"], meta["FPR"]) == ("mock", "survey", 0.01)
    assert "ICRS" in fits.getheader(tmp_path / "c.fits", 1)["TCOMM2"]
    assert {i.name: i.value for i in votable.parse(tmp_path / "c.vot").infos}["NULLSIZE"] == "4000"
    schema = pq.read_schema(tmp_path / "c.parquet")
    assert schema.field("ra").metadata[b"unit"] == b"deg"
    assert "unit: arcsec" in schema.metadata[b"table_meta_yaml"].decode()
    assert schema.metadata[b"VERSIONS"] == b"lensfinder 0"


def test_other_rows_are_exported_without_changing_the_ranking(run):
    everything, strict = export(run, all=True), export(run, fpr=1e-3)
    assert list(everything["rank"]) == list(range(1, 4001))
    assert list(everything["id"][everything["fpr"] <= 1e-3]) == list(strict["id"])
    assert (len(strict), len(run.candidates())) == (4, 40)
    with pytest.raises(InputError, match="30000"):
        export(run, fpr=1e-4)


@pytest.mark.parametrize("extension", ["csv", "parquet", "fits"])
def test_all_rows_written_in_pieces_are_those_of_the_whole_table(tmp_path, monkeypatch, extension):
    tiles = [objects(700, tile=tile) for tile in range(4)]
    tiles[1]["score"] = tiles[1]["score"].round()
    run = make_run(tmp_path / "run", tiles, names=["a", "b", "a longer name", "c"])
    whole = export(run, all=True, out=tmp_path / f"whole.{extension}")
    monkeypatch.setattr("lensfinder.selection.ordering.SORTED_ROWS", 500)
    out = tmp_path / f"pieces.{extension}"
    assert len(export(run, out=out, all=True)) == 2800
    assert np.all(np.diff(whole["score"]) <= 0)
    np.testing.assert_equal(dict(read(out)), dict(read(tmp_path / f"whole.{extension}")))
    if extension == "parquet":
        assert pq.ParquetFile(out).num_row_groups > 4
        assert pq.read_schema(out).metadata[b"table::len::tile"] == b"13"


def test_a_run_with_nothing_scored_exports_its_columns(tmp_path):
    run = make_run(tmp_path / "run", [objects(4, dropped=["too faint"] * 4)])
    export(run, out=tmp_path / "c.parquet", all=True)
    assert read(tmp_path / "c.parquet")["merged_into"] == []


@pytest.mark.parametrize("extension", [*TABLES, "reg"])
def test_an_empty_catalog_is_still_a_valid_file(tmp_path, extension):
    run = make_run(tmp_path / "run", [objects(4, score=[-9] * 4)])
    rank(run, null="simulated")
    export(run, out=(path := tmp_path / f"c.{extension}"))
    assert "circle" not in path.read_text() if extension == "reg" else len(read(path)["id"]) == 0


def test_users_text_stays_text(awkward, tmp_path):
    for extension in [*TABLES, "reg"]:
        export(awkward, out=tmp_path / f"c.{extension}")
    with (tmp_path / "c.csv").open(newline="", encoding="utf-8") as lines:
        rows = list(csv.DictReader(lines))
    assert [row["id"] for row in rows] == ["'" + AWKWARD[0], *AWKWARD[1:]]
    assert (rows[3]["tile"], rows[3]["grade"], rows[3]["grades"]) == ("'@tile", "B", "B (Émile)")
    assert read(tmp_path / "c.parquet")["id"] == AWKWARD
    assert read(tmp_path / "c.vot")["id"][3] == "Zoë"
    assert read(tmp_path / "c.fits")["id"][3] == r"Zo\xeb"
    shape = r'circle\(150\.\d+,0\.\d+,3\.0"\) # text={[^{};]+} tag={rank \d} tag={@tile}'
    regions = (tmp_path / "c.reg").read_text(encoding="utf-8").splitlines()
    assert regions[-6] == "icrs"
    assert all(re.fullmatch(shape, line) for line in regions[-5:])


def test_cutouts_carry_the_wcs_and_stay_in_their_folder(awkward, tmp_path):
    row = export(awkward, cutouts=tmp_path / "cutouts")[4]
    written = [path for path in tmp_path.rglob("*") if path.suffix in (".fits", ".png")]
    assert [path.parent.name for path in written] == ["cutouts"] * 10
    with (
        fits.open(tmp_path / "cutouts/-12.fits") as hdus,
        Image.open(tmp_path / "cutouts/-12.png") as png,
    ):
        assert [hdu.header["FILTER"] for hdu in hdus] == ["g", "r", "i"]
        assert hdus[1].data.shape == png.size == (101, 101)
        for header in (hdus[1].header, fits.Header.fromstring(png.text["FITS-WCS"], sep="\n")):
            pixel = WCS(header).world_to_pixel_values(row["ra"], row["dec"] + 2 / 3600)
            assert pixel == pytest.approx((50, 60), abs=1e-3)


def test_an_export_that_fails_midway_leaves_the_earlier_file_whole(run, tmp_path, monkeypatch):
    writers = iter([to_csv, lambda _: 1 / 0])
    export(run, out=tmp_path / "c.csv")
    earlier = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    monkeypatch.setattr("lensfinder.selection.ordering.SORTED_ROWS", 500)
    monkeypatch.setattr("lensfinder.storage.formats.to_csv", lambda piece: next(writers)(piece))
    with pytest.raises(ZeroDivisionError):
        export(run, out=tmp_path / "c.csv", all=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == earlier


def test_export_refuses_unknown_formats_and_the_runs_own_files(run, tmp_path):
    with pytest.raises(InputError, match=r"\.ecsv"):
        export(run, out=tmp_path / "c.xlsx")
    with pytest.raises(InputError, match="is an input"):
        export(run, out=f"{run.folder}/candidates.csv", all=True, overwrite=True)


def test_names_truncate_the_position():
    ra, dec = np.array([359.9999999, 10.123456, 200.5]), np.array([-0.00001, 89.99999, -33.25])
    names = iau_names(np.append(ra, np.nan), np.append(dec, np.nan)).to_pylist()
    assert names[::2] == ["LF J235959.99-000000.0", "LF J132200.00-331500.0"]
    assert (
        SkyCoord(names[1][3:], unit=("hour", "deg"))
        .separation(SkyCoord(ra[1], dec[1], unit="deg"))
        .arcsec
        < 0.2
    )
    assert names[3] is None


def test_the_manual_lists_every_column_and_flag():
    pages = (Path(__file__).parents[3] / f"docs/{name}.md" for name in ("catalogs", "mass-models"))
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    rows = [f"| `{name}` | {unit or ''} |" for name, (unit, _) in CATALOG_COLUMNS.items()]
    rows += [f"| {flag.value} | `{flag.name}` | {text} |" for flag, text in MEANINGS.items()]
    assert [row for row in rows if row not in manual] == []
