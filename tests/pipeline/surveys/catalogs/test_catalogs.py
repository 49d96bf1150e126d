from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import Table

from lensfinder.errors import InputError
from lensfinder.io import table_files, text_tables
from lensfinder.surveys.catalogs import matching
from lensfinder.surveys.catalogs.matching import match_catalog
from lensfinder.surveys.survey import load_survey
from tests.fits_files import SHAPE, empty_image, noise, read_all, tiles_of, wcs_cards, write_image


def matched(folder, catalog, **settings):
    """For each tile, or each reason for dropping, the ids."""
    found, numbers = defaultdict(list), set()
    survey = load_survey(folder, catalog=catalog, **settings)
    for tile, rows in match_catalog(survey, tiles_of(folder)):
        for row in rows.to_pylist():
            found[tile or row["dropped"]].append(row["id"])
            numbers.add(row["row"])
    assert numbers == set(range(len(numbers)))
    return found


@pytest.fixture
def tiles(tmp_path):
    for name, ra in ("a", 150.0), ("b", 150.01):
        write_image(tmp_path / f"tiles/{name}_r.fits", noise(), wcs=wcs_cards(centre=(ra, 2)))
    return tmp_path / "tiles"


def csv(path, *lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines))
    return path


def test_every_row_goes_to_its_tiles_or_is_dropped_with_a_reason(tiles, tmp_path):
    rows = "-1,150,2", "2,150.005,2", "3,151,2", "4,,", "-1,150.0002,2", "4,150.01,2", ",,2"
    assert matched(tiles, csv(tmp_path / "c.csv", "id,ra,dec", *rows)) == {
        "a": [-1, 2],
        "b": [2, 4],
        "outside the tiles": [3],
        "no position": [4, -7],
        "duplicate id": [-1],
    }


@pytest.mark.parametrize("centre", [(0.001, 47), (245, -89.999), (150, 2)])
def test_matching_agrees_with_the_wcs_anywhere_on_the_sky(tmp_path, monkeypatch, centre):
    monkeypatch.setattr(matching, "_BATCH_ROWS", 300)
    monkeypatch.setattr(table_files, "_BATCH_ROWS", 170)
    empty_image(tmp_path / "a.fits", SHAPE, wcs_cards(centre=centre, angle=40))
    x, y = np.random.default_rng(0).uniform(-100, 340, (2, 2000))
    x[1990:], y[1990:] = x[:10], y[:10]
    ra, dec = tiles_of(tmp_path)[0].grid.wcs.pixel_to_world_values(x, y)
    pq.write_table(
        pa.table({"id": np.arange(2000) % 1990, "ra": ra, "dec": dec}), tmp_path / "c.parquet"
    )
    found = matched(tmp_path, tmp_path / "c.parquet")
    inside = (np.abs(x - 119.5) < 120) & (np.abs(y - 99.5) < 100)
    assert found["a"] == np.flatnonzero(inside[:1990]).tolist()
    assert found["duplicate id"] == list(range(10))


def test_one_name_among_many_numbers_makes_all_ids_text(tiles, tmp_path, monkeypatch):
    monkeypatch.setattr(text_tables, "_BATCH_BYTES", 64)
    rows = [f"{name},150,2" for name in [*range(50), "J1000+02", 7]]
    found = matched(tiles, csv(tmp_path / "c.csv", "id,ra,dec", *rows))
    assert (found["a"], found["duplicate id"]) == ([*map(str, range(50)), "J1000+02"], ["7"])


def test_ids_without_a_column_come_from_the_position_not_the_order(tiles, tmp_path):
    rows = ["150,2", "150.0001,2.001"]
    forward = matched(tiles, csv(tmp_path / "f.csv", "ra,dec", *rows))["a"]
    assert forward == matched(tiles, csv(tmp_path / "b.csv", "ra,dec", *rows[::-1]))["a"][::-1]
    assert len(set(forward)) == 2


def test_catalogs_of_each_tile_may_share_objects_or_restart_their_numbers(tiles, tmp_path):
    csv(tmp_path / "cats/a.csv", "NUMBER,ALPHA_J2000,DELTA_J2000", "1,150,2", "2,150.005,2")
    csv(tmp_path / "cats/b.csv", "NUMBER,ALPHA_J2000,DELTA_J2000", "2,150.005,2", "3,150.01,2")
    assert matched(tiles, tmp_path / "cats") == {"a": [1, 2], "b": [2, 3], "duplicate id": [2]}
    csv(tmp_path / "cats/b.csv", "NUMBER,ALPHA_J2000,DELTA_J2000", "1,150.01,2")
    assert matched(tiles, tmp_path / "cats") == {"a": ["a:1", "a:2"], "b": ["a:2", "b:1"]}


def test_different_objects_that_share_a_name_or_have_none_are_all_kept(tiles, tmp_path):
    names = ["A1689", "A1689", "-", "-", "NGC1"]
    rows = [f"{name},150,{2 + n / 1000}" for n, name in enumerate(names)]
    found = matched(tiles, csv(tmp_path / "c.csv", "name,ra,dec", *rows, rows[1]))
    assert len(set(found["a"])) == 5
    assert [name.partition("_")[0] for name in found["a"][:2]] == names[:2]
    assert (found["a"][-1], found["duplicate id"]) == ("NGC1", ["A1689"])
    backward = matched(tiles, csv(tmp_path / "b.csv", "name,ra,dec", *rows[::-1]))
    assert backward["a"] == found["a"][::-1]


def test_the_ccds_of_an_ldac_file_may_each_number_their_objects_from_1(tiles, tmp_path):
    hdus = [fits.PrimaryHDU()]
    for ccd in range(3):
        place = {"ALPHA_J2000": 150 - np.arange(4) / 1000, "DELTA_J2000": [2 + ccd / 1000] * 4}
        hdus.append(fits.BinTableHDU(Table({"Field Header Card": ["END"]}), name="LDAC_IMHEAD"))
        hdus.append(fits.BinTableHDU(Table({"NUMBER": [1, 2, 3, 4]} | place), name="LDAC_OBJECTS"))
    fits.HDUList(hdus).writeto(tmp_path / "c.cat")
    assert len(set(matched(tiles, tmp_path / "c.cat")["a"])) == 12


@pytest.mark.parametrize("names", [("ra", "dec"), ("lon", "lat")])
def test_a_row_named_sum_is_an_object_if_it_has_a_position_of_its_own(tiles, tmp_path, names):
    rows = "x,150,2", "Sum,150.001,2", "Total,300.0,4.0", "Total,,"
    path = csv(tmp_path / "c.csv", "name,{},{}".format(*names), *rows)
    assert matched(tiles, path, ra_column=names[0], dec_column=names[1]) == {"a": ["x", "Sum"]}


def test_columns_can_be_named(tiles, tmp_path):
    path = csv(tmp_path / "c.csv", "key,id,lon,lat", "x,1,150,2")
    with pytest.raises(InputError, match="--ra-column"):
        matched(tiles, path)
    assert matched(tiles, path, id_column="KEY", ra_column="lon", dec_column="lat") == {"a": ["x"]}
    with pytest.raises(InputError, match="--mag-column"):
        matched(tiles, path, ra_column="lon", dec_column="lat", max_mag=22)


@pytest.mark.parametrize(
    "columns",
    [
        {
            "OBJECT_ID": [1, 2, 3],
            "FLUX_DETECTION_TOTAL": [30, 0.5, 30],
            "POINT_LIKE_PROB": [0.1, 0.1, 0.99],
        },
        {"ID": ["a", "b", "c"], "MAG_AUTO": [20, 99, 20], "SG2DPHOT": [0, 0, 1]},
        {
            "COADD_OBJECT_ID": [1, 2, 3],
            "MAG_AUTO_I": [20, 24, 20],
            "EXTENDED_CLASS_COADD": [3, 2, 0],
        },
        {"object_id": [1, 2, 3], "i_cmodel_mag": [20, 24, 20], "i_extendedness_value": [1, 1, 0]},
        {
            "brickid": [5, 5, 6],
            "objid": [1, 2, 1],
            "flux_r": [10, 0.1, 10],
            "type": ["DEV", "REX", "PSF"],
        },
        {"objectId": [1, 2, 3], "r_cModelFlux": [4e4, 10, 4e4], "refExtendedness": [1.0, 1, 0]},
        {"id": [1, 2, 3], "mag": [np.nan, 24, 20], "is_star": [False, False, True]},
    ],
)
def test_each_surveys_own_columns_drive_the_cuts(tiles, tmp_path, columns):
    Table(columns | {"ra": [150.0] * 3, "dec": [2.0] * 3}).write(tmp_path / "c.fits")
    found = read_all(tiles / "a_r.fits", catalog=tmp_path / "c.fits", max_mag=22, drop_stars=True)
    assert found.objects["dropped"].to_pylist() == [None, "too faint", "star"]


def test_rows_that_another_brick_owns_are_dropped(tiles, tmp_path):
    lines = (
        "release,brickid,objid,type,brick_primary,ra,dec",
        "9,5,1,DEV,True,150,2",
        "9,6,1,DEV,False,150,2",
    )
    assert matched(tiles, csv(tmp_path / "c.csv", *lines)) == {
        "a": ["9_5_1"],
        "not primary": ["9_6_1"],
    }


def test_each_matched_row_belongs_to_one_block_even_where_there_are_no_data(tmp_path):
    pixels = noise()
    pixels[:, :60] = np.nan
    write_image(tmp_path / "a_r.fits", pixels)
    write_image(tmp_path / "a_g.fits", noise(), wcs=wcs_cards() | {"CRPIX1": 115.0})
    x = np.arange(0.5, 244)
    ra, dec = tiles_of(tmp_path)[0].image("r").grid.to_sky(x=x, y=x / 2)
    Table({"id": np.arange(len(x)), "ra": ra, "dec": dec}).write(tmp_path / "c.csv")
    found = read_all(tmp_path, catalog=tmp_path / "c.csv", block_px=40)
    assert found["id"].tolist() == list(range(len(x)))
    assert set(found["dropped"][(x < 50) | (x > 240)]) == {"no data at the position"}
    assert set(found["dropped"][(x > 60) & (x < 239)]) == {None}
