import gzip

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table

from lensfinder.errors import InputError
from lensfinder.surveys.images.band_choice import choose_bands, choose_model
from tests.fits_files import (
    SHAPE,
    band_pixels,
    choice_for,
    empty_image,
    noise,
    only_tile,
    tiles_of,
    wcs_cards,
    write_hdus,
    write_image,
)  # fmt: skip

HSC = {"INSTRUME": "Hyper Suprime-Cam"}
HST = {"TELESCOP": "HST", "PHOTFLAM": 3.0386574e-20, "PHOTPLAM": 10551.047, "PHOTZPT": -21.1}


@pytest.mark.parametrize(
    ("cards", "value", "source"),
    [
        ({"TELESCOP": "JWST", "ZP": 26.475, "BUNIT": "10.0*nanoJansky"}, 28.9, "BUNIT"),
        ({"TELESCOP": "JWST", "ZP": 26.475, "BUNIT": "MJy/sr"}, 23.967, "BUNIT"),
        (HSC | {"MAGZERO": 27.11, "FLUXMAG0": 6281302714508.58}, 31.995, "FLUXMAG0"),
        ({"MAGZERO": 27.11, "FLUXMAG0": 6281302714508.58}, 31.995, "FLUXMAG0"),
        (HSC | {"FLUXMAG0": 0.0}, None, "no keyword gives it"),
        ({"INSTRUME": "DECam", "MAGZERO": 29.9, "MAGZPT": 24.8}, 29.9, "MAGZERO"),
        (HST, 26.269, "PHOTFLAM"),
        (HST | {"BUNIT": "ELECTRONS", "EXPTIME": 100.0}, 31.269, "PHOTFLAM"),
        (HST | {"BUNIT": "ELECTRONS", "EXPTIME": 100.0, "D001OUUN": "cps"}, 26.269, "PHOTFLAM"),
        ({"INSTRUME": "OMEGACAM", "ZEROPNT": 0.0}, 0, "ZEROPNT"),
        ({"SURVEY": "Canada-France-Hawaii Legacy Survey", "MZP_AB": 30.0}, 30, "MZP_AB"),
        ({"PHOTZP": 30.0}, 30, "PHOTZP"),
        ({"INSTRUME": "LSSTComCam"}, 31.4, "preset"),
        ({"MAGZERO": 25.0, "ZP": 30.0}, None, "keywords disagree: MAGZERO = 25, ZP = 30"),
    ],
)
def test_the_zero_point_is_the_one_that_fits_the_pixels(tmp_path, cards, value, source):
    (image,) = only_tile(write_image(tmp_path / "a.fits", **cards)).images
    assert (image.zero_point, image.zero_point_source) == (pytest.approx(value, abs=1e-3), source)


@pytest.mark.parametrize(
    ("name", "cards", "band"),
    [
        ("a", {"FILTER": "g.MP9401"}, "g"),
        ("a", {"FILTER": "z DECam SDSS c0004 9260.0 1520.0"}, "z"),
        ("a", {"FILTER": "r2"}, "r2"),
        ("a", {"FILT_ID": "OCAM_i_SDSS"}, "i"),
        ("a", {"TELESCOP": "HST", "FILTER1": "CLEAR1L", "FILTER2": "F814W"}, "F814W"),
        ("a", {"TELESCOP": "JWST", "FILTER": "F444W", "PUPIL": "F470N"}, "F470N"),
        ("a", {"FILTER": "_unknown_"}, "unknown"),
        ("VICS82-test_Ks", {}, "Ks"),
        ("tile_H", {"FILTER": "r"}, "r"),
    ],
)
def test_band_labels_are_understood(tmp_path, name, cards, band):
    assert only_tile(write_image(tmp_path / f"{name}.fits", **cards)).bands == (band,)


def test_names_win_over_one_filter_card_copied_to_every_band(tmp_path):
    for band in "gri":
        write_image(tmp_path / f"a_{band}.fits", FILTER="r")
    tile = only_tile(tmp_path)
    assert [(image.band, image.plane.url[-6]) for image in tile.images] == [(b, b) for b in "gri"]
    assert "the name was believed" in tile.notes[0]


def test_swapped_labels_stop_the_run_until_the_user_chooses(tmp_path):
    write_image(tmp_path / "a_g.fits", FILTER="r")
    write_image(tmp_path / "a_r.fits", FILTER="g")
    with pytest.raises(InputError, match="--band-from name or --band-from header"):
        only_tile(tmp_path)
    assert only_tile(tmp_path, band_from="header").image("g").plane.url.endswith("a_r.fits")
    assert only_tile(tmp_path, band_from="name").image("g").plane.url.endswith("a_g.fits")


def test_a_second_filter_serves_only_where_the_first_is_absent(tmp_path):
    for band in "I", "I2", "R2", "Z":
        write_image(tmp_path / f"a.{band}.fits", FILTER=f"{band[0]}.MP9701")
    choice = choice_for(only_tile(tmp_path))
    assert (choice.used, choice.unused) == ({"r": "r2", "i": "i"}, ("i2", "z"))
    assert choice_for(only_tile(tmp_path, use_bands="i2")).used == {"i": "i2"}


def euclid_stamp(path, bands):
    extensions = []
    for band, zero_point in bands.items():
        cards = wcs_cards(scale=0.1) | {"FILTER": band, "MAGZERO": zero_point}
        extensions += [
            (noise(), cards | {"EXTNAME": f"{band}_BGSUB"}),
            (noise((21, 21)), {"EXTNAME": f"{band}_PSF"}),
            (np.ones(SHAPE), {"EXTNAME": f"{band}_RMS"}),
        ]
    return write_hdus(path, extensions)


def test_each_band_of_a_euclid_stamp_has_its_own_hdu_noise_and_zero_point(tmp_path):
    bands = {"DES_G": 30.0, "HSC_G": 30.1, "VIS": 24.6, "NIR_Y": 29.8}
    tile = only_tile(euclid_stamp(tmp_path / "a.fits", bands))
    found = {i.band: (i.plane.hdu, i.noise.plane.hdu, i.zero_point) for i in tile.images}
    assert found == {"g": (1, 3, 30), "g2": (4, 6, 30.1), "VIS": (7, 9, 24.6), "Y": (10, 12, 29.8)}
    assert (choose_model(tile), choice_for(tile, ["vis"]).used) == ("space", {"vis": "VIS"})


def test_ground_images_on_euclids_fine_grid_get_the_ground_model(tmp_path):
    assert choose_model(only_tile(euclid_stamp(tmp_path / "a.fits", {"DES_G": 30}))) == "ground"


def test_vectors_tables_and_maps_without_a_wcs_are_not_taken_for_the_image(tmp_path):
    path = write_hdus(
        tmp_path / "a.fits", [(np.ones(2048), {}), (noise((41, 41)), {}), (noise(), wcs_cards())]
    )
    Table({"ra": [1.0]}).write(tmp_path / "sources.fits")
    assert only_tile(tmp_path).images[0].plane.hdu == 3
    assert only_tile(path).name == "a"


def test_two_unlabelled_images_of_one_field_need_a_choice(tmp_path):
    path = write_hdus(tmp_path / "a.fits", [(noise(), wcs_cards())] * 2)
    with pytest.raises(InputError, match=r"HDUs 1, 2 could each be the image.*--hdu"):
        choice_for(only_tile(path))
    assert only_tile(path, hdu="2").images[0].plane.hdu == 2
    assert only_tile(path, bands="r,g").image("g").plane.hdu == 2


def test_a_band_in_two_files_matters_only_if_it_is_used(tmp_path):
    for name in "a_r.fits", "a_z.fits", "a_z.fits.gz":
        write_image(tmp_path / name)
    assert choice_for(only_tile(tmp_path)).used == {"r": "r"}
    with pytest.raises(InputError, match="--exclude"):
        choice_for(only_tile(tmp_path), "z")


def test_each_ccd_of_a_camera_is_a_tile_with_its_own_weight(tmp_path):
    ccds = [wcs_cards(centre=(150 + n / 50, 2)) | {"EXTNAME": f"N{n}"} for n in range(3)]
    for kind in "ooi", "oow":
        path = tmp_path / f"c4d_170316_062107_{kind}_z_ls9.fits"
        write_hdus(path, [(noise() ** 2, cards) for cards in ccds], BAND="z")
    tiles = tiles_of(tmp_path)
    assert len({tile.name for tile in tiles}) == 3
    assert [(t.images[0].plane.hdu, t.images[0].noise.plane.hdu) for t in tiles] == [
        (1, 1),
        (2, 2),
        (3, 3),
    ]


def test_folders_can_give_the_band_and_the_kind_of_map(tmp_path):
    for name in "g/a.fits", "r/a.fits", "rms/a_r.fits", "masks/a.fits", "notes.txt":
        write_image(tmp_path / name, noise() ** 2)
    g, r = only_tile([path for path in tmp_path.rglob("*") if path.is_file()]).images
    assert (g.band, g.noise, r.band, r.noise.kind) == ("g", None, "r", "rms")
    assert g.mask == r.mask is not None


def test_a_cube_is_read_by_its_labels_or_by_the_bands_option(tmp_path):
    cube = noise((3, *SHAPE))
    assert (
        only_tile(write_image(tmp_path / "a.fits", cube, BANDS="zrg")).image("g").plane.index == 2
    )
    path = write_image(tmp_path / "b.fits", cube)
    with pytest.raises(InputError, match=r"cube of 3 planes.*--bands g,r,i"):
        only_tile(path)
    assert only_tile(path, bands="i,g,r").image("r").plane.index == 2


def test_another_band_stands_in_only_if_it_is_optical_or_near_infrared(tmp_path):
    choice = choice_for(only_tile(write_image(tmp_path / "a_J.fits")))
    assert choice.used == {"i": "J"}
    assert "scored alone" in choice.notes[0]
    with pytest.raises(InputError, match="no band that a model can use"):
        choice_for(only_tile(write_image(tmp_path / "b_f770w.fits")))


@pytest.mark.parametrize(
    ("sharp", "used"), [("VIS", {"vis": "VIS", "h": "H"}), ("F814W", {"vis": "F814W"})]
)
def test_coarse_bands_are_read_only_beside_vis(tmp_path, sharp, used):
    write_image(tmp_path / f"a_{sharp}.fits", wcs=wcs_cards(scale=0.1))
    write_image(tmp_path / "a_H.fits", wcs=wcs_cards(scale=0.3))
    model = {"model_bands": ("vis", "y", "j", "h"), "pixel_scale_range_arcsec": (0.01, 0.16)}
    choice = choose_bands(only_tile(tmp_path), **model)
    assert (choice.used, choice.reference) == (used, sharp)


def test_pixels_outside_the_models_range_are_refused(tmp_path):
    tile = only_tile(write_image(tmp_path / "a.fits", wcs=wcs_cards(scale=1.2)))
    with pytest.raises(InputError, match=r'1\.2" wide.*--model'):
        choose_bands(tile, model_bands="r", pixel_scale_range_arcsec=(0.1, 0.4))


def test_an_image_without_a_wcs_needs_its_pixel_scale(tmp_path):
    path = write_image(tmp_path / "a.fits", wcs=False)
    with pytest.raises(InputError, match=r"no WCS.*--pixel-scale"):
        only_tile(path)
    tile = only_tile(path, pixel_scale=0.1)
    assert (tile.corners, choose_model(tile)) == ((), "space")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:50_000], "truncated"),
        (lambda data: data[:1000], "truncated"),
        (lambda data: gzip.compress(data)[:50_000], "truncated"),
        (lambda data: b"BZh9" + data, "damaged"),
        (lambda data: b"<html>Not found</html>", "not a FITS file"),
        (lambda data: b"", "not a FITS file"),
        (
            lambda data: data.replace(b"NAXIS2 ", b"NAXISX "),
            "header of HDU 0 cannot be read.*NAXIS2",
        ),
        (lambda data: data.replace(b"-TAN", b"-XYZ"), "WCS cannot be used"),
        (lambda data: data[:80] + b" " * (9 << 20), "limit of 8 MiB"),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, damage, message):
    path = write_image(tmp_path / "a.fits")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=rf"a\.fits.*{message}"):
        only_tile(path)


@pytest.mark.parametrize(("side", "message"), [(300_000, "200,000 a side"), (150_000, "64 GiB")])
def test_an_image_past_the_limits_is_refused_from_its_header(tmp_path, side, message):
    empty_image(tmp_path / "small.fits", (10, 10), {})
    header = fits.getheader(tmp_path / "small.fits")
    header.update(NAXIS1=side, NAXIS2=side)
    (tmp_path / "a.fits.gz").write_bytes(gzip.compress(header.tostring().encode()))
    with pytest.raises(InputError, match=message):
        only_tile(tmp_path / "a.fits.gz")


def test_a_plain_cutout_that_kept_its_parents_compression_cards_is_read(tmp_path):
    path = write_image(tmp_path / "a.fits", noise(), ZIMAGE=True, ZNAXIS=2, ZNAXIS1=9, ZNAXIS2=9)
    np.testing.assert_array_equal(band_pixels(path), noise())


@pytest.mark.parametrize(
    ("cards", "frame"),
    [
        ({"CTYPE1": "ELON-TAN", "CTYPE2": "ELAT-TAN"}, "barycentricmeanecliptic"),
        ({"RADESYS": None, "EPOCH": 1950.0}, "fk4"),
        ({"A_ORDER": 2, "B_ORDER": 2, "A_0_0": 9.0}, "icrs"),
        ({"CPDIS1": "Lookup", "DP1": "EXTVER: 1", "D2IMDIS1": "Lookup"}, "icrs"),
        ({"HIERARCH LSST BUTLER INPUT 0 RUN": "a/b" * 12}, "icrs"),
    ],
)
def test_the_centre_is_placed_in_icrs_whatever_else_the_header_holds(tmp_path, cards, frame):
    cards = {key: value for key, value in (wcs_cards() | cards).items() if value is not None}
    centre = only_tile(write_image(tmp_path / "a.fits", wcs=cards)).grid.centre
    expected = SkyCoord(150, 2, unit="deg", frame=frame).icrs
    assert SkyCoord(*centre, unit="deg").separation(expected).arcsec < 1e-3
