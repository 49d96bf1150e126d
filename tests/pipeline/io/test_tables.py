import gzip
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, Table

from lensfinder.errors import InputError
from lensfinder.io import table_files
from lensfinder.io.tables import read_positions, read_table
from lensfinder.surveys.cutouts.labels import read_labels

IDS, RA, DEC = [-590266584471556814, 2**63 - 1], [150.125, 0.5], [-0.5, 2.25]
ROWS = [list(map(str, row)) for row in zip(IDS, RA, DEC, strict=True)]


def text(separator=",", header="id,ra,dec", rows=ROWS, end="\n"):
    return end.join(separator.join(row) for row in [header.split(","), *rows]) + end


def assert_usual(path):
    table = read_positions(path)
    assert table["id"].to_pylist() == IDS
    np.testing.assert_allclose([table["ra"], table["dec"]], [RA, DEC], atol=1e-9)


def saved(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("name", ["t.fits", "t.fits.gz", "t.csv", "t.ecsv", "t.vot", "t.parquet"])
def test_every_format_gives_the_same_rows(tmp_path, name):
    columns = {"OBJECT_ID": IDS, "RAJ2000": RA, "DEJ2000": DEC}
    if name.endswith("parquet"):
        pq.write_table(pa.table(columns), tmp_path / name)
    else:
        Table(columns).write(tmp_path / name, format="votable" if name.endswith("vot") else None)
    assert_usual(tmp_path / name)


@pytest.mark.parametrize(
    "content",
    [
        text("\t"), text("|"), text("   "), text(", "), text(end="\r\n"), text(end="\r"),
        text(end="\n\n"), text(end=",\n"), text().rstrip(), "\ufeff" + text(), "# " + text(" "),
        text(";").replace(".", ","),
        text().replace("-0.5", "\N{MINUS SIGN}0.5"),
        text(header="ID,R.A. (deg),Dec [deg]"),
        text(header='"Id","Right Ascension","Declination"'),
        "Lenses, March, final\n\n" + text(),
        "Our lenses,,\n,,\n" + text() + ",,\n  \n",
        "# ra, dec in degrees\n" + text() + "# the end\n",
        text("\t", rows=[["", "deg", "deg"], ["---", "----", "----"], *ROWS]),
        text(rows=[[f"{name}.0", ra, dec] for name, ra, dec in ROWS] + [["Total", "150.6", "1.8"]]),
        text(header="ra,dec,id,kind", rows=[[*row[1:], row[0], "total"] for row in ROWS])
        + "150.6,1.8,Grand total:,\n",
        "sep=;\n" + text(";"),
        text(rows=[[ROWS[0][0], "10:00:30.0", "-00:30:00"], [ROWS[1][0], "00 02 00", "+02 15 00"]]),
        text(rows=[[ROWS[0][0], "10h00m30s", "-0d30m"], [ROWS[1][0], "0.5", "2°15'00"]]),
        gzip.compress(text().encode(), mtime=0),
    ],
)  # fmt: skip
def test_text_as_people_save_it_gives_the_same_rows(tmp_path, content):
    assert_usual(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text().encode("utf-16"), "not UTF-8"),
        ("", "found no header"),
        ("150.1,2.2\n150.2,2.3\n", "found no header"),
        (text(header="id,x,y"), "no right ascension column.*id, x, y"),
        (text(header="ra,ra,dec"), "two columns are named 'ra'"),
        (text() + "3,150.2\n", "'3,150.2' has 2 cells, but the header on line 1 has 3"),
        (text() + "3,east,2\n", "'ra' holds 'east'"),
        (text() + "3,10:75:00,2\n", "'ra' holds '10:75:00'"),
        (text() + "3,150:07:30,2\n", "'ra' holds '150:07:30'"),
        (text() + "5.90267E+17,1,2\n", "5.90267E.17.*all its digits"),
        (b"PK\x03\x04", "Save the table as CSV"),
        (b"PAR1 and nothing more", "truncated or damaged"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        read_positions(saved(tmp_path, content))


@pytest.mark.parametrize("ids", [["007", "7"], ["18446744073709551615", "1"], ["NA", "1e5"]])
def test_ids_that_are_not_plain_integers_stay_as_written(tmp_path, ids):
    path = saved(tmp_path, text(rows=[[name, "1", "2"] for name in ids]))
    assert read_positions(path)["id"].to_pylist() == ids


def test_missing_positions_and_fillers_are_nan(tmp_path):
    rows = [["1", "", "2"], ["2", "NULL", "2"], ["3", "-99", "-99"], ["4", "-10", "2"]]
    np.testing.assert_equal(
        read_positions(saved(tmp_path, text(rows=rows)))["ra"].to_numpy(), [np.nan] * 3 + [350]
    )


def test_units_and_sky_coordinates_are_honoured(tmp_path):
    Table(
        {"id": IDS, "ra": np.radians(RA), "dec": np.radians(DEC)}, units={"ra": "rad", "dec": "rad"}
    ).write(tmp_path / "t.fits")
    Table({"id": IDS, "place": SkyCoord(RA, DEC, unit="deg").galactic}).write(tmp_path / "t.ecsv")
    assert_usual(tmp_path / "t.fits")
    assert_usual(tmp_path / "t.ecsv")


def test_other_columns_are_typed_and_named_in_lower_case(tmp_path):
    table = read_table(saved(tmp_path, "File;Grade;Score;N\na.fits;A;1,5;3\nb.fits;;-2;\n"))
    assert table.to_pydict() == {
        "file": ["a.fits", "b.fits"], "grade": ["A", None], "score": [1.5, -2], "n": [3, None],
    }  # fmt: skip


def test_fits_columns_of_every_kind_are_read_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "_BATCH_ROWS", 2)
    plain = {
        "u": np.array([1, 2, 2**64 - 1], "u8"),
        "s": ["a", "bc", "d"],
        "b": [True, False, True],
    }
    hdu = fits.table_to_hdu(
        Table(plain | {"v": np.ones((3, 4)), "m": MaskedColumn([1, 2, 3], mask=[0, 1, 0])})
    )
    odd = [
        fits.Column("x", "11X", array=np.ones((3, 11), bool)),
        fits.Column("p", "PJ()", array=[[1], [2, 3], [4]]),
    ]
    fits.BinTableHDU.from_columns(fits.ColDefs(odd) + hdu.columns).writeto(tmp_path / "t.fits")
    table = read_table(tmp_path / "t.fits").to_pydict()
    assert {name: table[name] for name in plain} == {name: list(v) for name, v in plain.items()}
    assert table["m"] == [1, None, 3]


def test_the_tables_of_several_ccds_are_one_table(tmp_path):
    hdus = [fits.PrimaryHDU()]
    for row in zip(IDS, RA, DEC, strict=True):
        hdus.append(fits.BinTableHDU(Table({"Field Header Card": ["END"]}), name="LDAC_IMHEAD"))
        hdus.append(fits.BinTableHDU(Table(rows=[row], names=["id", "ra", "dec"])))
    fits.HDUList(hdus).writeto(tmp_path / "t.fits")
    assert_usual(tmp_path / "t.fits")


def test_sextractors_own_text_format_is_read(tmp_path):
    header = "#   1 NUMBER  Running number\n#   2 ALPHA_J2000  RA  [deg]\n#   3 DELTA_J2000  Dec\n"
    assert_usual(saved(tmp_path, header + text("  ").partition("\n")[2]))


@pytest.mark.parametrize("name", ["t.ecsv", "t.fits", "t.parquet"])
@pytest.mark.parametrize("frame", ["icrs", "galactic"])
def test_the_centroid_and_not_a_corner_is_the_position(tmp_path, name, frame):
    centre = SkyCoord(RA, DEC, unit="deg").transform_to(frame)
    corner = SkyCoord(RA, np.add(DEC, 1e-3), unit="deg")
    Table({"id": IDS, "sky_centroid": centre, "sky_bbox_ll": corner}).write(tmp_path / name)
    assert_usual(tmp_path / name)


def test_another_skycoord_column_is_not_taken_for_the_position(tmp_path):
    place, star = SkyCoord(RA, DEC, unit="deg"), SkyCoord(RA, np.add(DEC, 1), unit="deg")
    Table({"id": IDS, "ra": RA, "dec": DEC, "star": star}).write(tmp_path / "a.fits")
    assert_usual(tmp_path / "a.fits")
    Table({"id": IDS, "star": star, "host": place}).write(tmp_path / "b.ecsv")
    with pytest.raises(InputError, match=r"among 'id, star\.ra, star\.dec, host\.ra"):
        read_positions(tmp_path / "b.ecsv")


@pytest.mark.parametrize("form", ["hdf5", "ascii.tdat", "ascii.rdb", "ucd", "cartesian", "second"])
def test_positions_are_found_wherever_astropy_put_them(tmp_path, form):
    table, path = Table({"id": list(map(str, IDS)), "ra": RA, "dec": DEC}), tmp_path / "t"
    if form == "ucd":
        for name in "ra", "dec":
            table[name].meta["ucd"] = f"pos.eq.{name};meta.main"
        table.rename_columns(["ra", "dec"], ["p", "q"])
        table.write(path, format="votable")
    elif form == "cartesian":
        place = SkyCoord(SkyCoord(RA, DEC, unit="deg").cartesian, representation_type="cartesian")
        Table({"id": IDS, "place": place}).write(path, format="ascii.ecsv")
    elif form == "second":
        fits.HDUList([fits.PrimaryHDU(), *map(fits.BinTableHDU, [table[["id"]], table])]).writeto(
            path
        )
    else:
        with warnings.catch_warnings(action="ignore"):
            table.write(path, format=form)
    assert_usual(path)


@pytest.mark.parametrize("form", ["fits", "parquet", "votable", "ascii.ecsv", "ascii.ipac"])
@pytest.mark.parametrize("unit", ["rad", "arcsec"])
def test_angles_are_read_in_their_unit(tmp_path, form, unit):
    place = SkyCoord(RA, DEC, unit="deg")
    table = Table({"id": IDS, "ra": place.ra.to(unit), "dec": place.dec.to(unit)})
    table.write(tmp_path / "t", format=form)
    assert_usual(tmp_path / "t")


@pytest.mark.parametrize(
    ("names", "cards", "frame"),
    [
        (("RA", "DEC"), {"RADESYS": "FK4"}, "fk4"),
        (("RA", "DEC"), {"EQUINOX": 1950.0}, "fk4"),
        (("RAJ2000", "DEJ2000"), {"EQUINOX": 1950.0}, "icrs"),
        (("ALPHA_B1950", "DELTA_B1950"), {}, "fk4"),
        (("GLON", "GLAT"), {}, "galactic"),
    ],
)
def test_positions_are_read_in_their_frame(tmp_path, names, cards, frame):
    place = SkyCoord(RA, DEC, unit="deg").transform_to(frame).spherical
    Table([place.lon.deg, place.lat.deg], names=names, meta=cards).write(tmp_path / "t.fits")
    table = read_positions(tmp_path / "t.fits")
    np.testing.assert_allclose([table["ra"], table["dec"]], [RA, DEC], atol=1e-7)


def test_a_votables_coordinate_system_is_followed(tmp_path):
    place = SkyCoord(RA, DEC, unit="deg").fk4
    Table({"ra": place.ra, "dec": place.dec}).write(tmp_path / "t.vot", format="votable")
    xml = (tmp_path / "t.vot").read_text().replace("<FIELD ", '<FIELD ref="B" ')
    system = '<COOSYS ID="B" system="eq_FK4" equinox="B1950"/><TABLE'
    table = read_positions(saved(tmp_path, xml.replace("<TABLE", system, 1)))
    np.testing.assert_allclose([table["ra"], table["dec"]], [RA, DEC], atol=1e-7)


def test_astropys_masks_in_parquet_are_missing_values(tmp_path):
    Table({"z": MaskedColumn([1.0, 2.0], mask=[0, 1])}).write(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet")["z"].to_pylist() == [1, None]


@pytest.mark.parametrize("words", ["1 0", "T F", "y n", "Lens Non-lens", "TRUE false", "1.0 0.0"])
def test_labels_may_be_any_words_for_true_and_false(tmp_path, words):
    path = saved(tmp_path, "file,is_lens\na,{}\nb,{}\nc,\n".format(*words.split()))
    np.testing.assert_equal(read_labels(path).is_lens, [1, 0, np.nan])
