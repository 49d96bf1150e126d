import fsspec
import numpy as np
import pytest
from astropy.io import fits
from fsspec.implementations.memory import MemoryFile, MemoryFileSystem

from lensfinder.errors import InputError
from lensfinder.io import fits_pixels as pixel_reader
from lensfinder.surveys.images.band_pixels import read_band
from lensfinder.surveys.images.tiles import Box
from tests.fits_files import (
    SHAPE,
    band_pixels,
    field,
    noise,
    only_tile,
    read_all,
    wcs_cards,
    write_hdus,
    write_image,
)
from tests.web_folder import served

BOX = Box(x0=31, x1=200, y0=77, y1=163)
DITHERED = {"quantize_method": 1, "dither_seed": 9990, "quantize_level": 4}


@pytest.mark.parametrize(
    ("suffix", "dtype", "compressed"),
    [
        ("", "f8", None),
        ("", "u2", None),
        ("", "i8", None),
        (".gz", "f4", None),
        (".bz2", "i4", None),
        (".fz", "f4", DITHERED),
        (".fz", "f8", DITHERED | {"tile_shape": (1, 30, 70)}),
        (".fz", "u2", {"tile_shape": (2, 64, 64)}),
        (".fz", "i4", {"compression_type": "PLIO_1"}),
        (".fz", "f4", {"compression_type": "GZIP_2", "quantize_level": 0}),
        (".fz", "i2", {"compression_type": "HCOMPRESS_1"}),
    ],
)
def test_a_box_of_any_encoding_equals_astropys_pixels(
    tmp_path, monkeypatch, suffix, dtype, compressed
):
    monkeypatch.setattr(pixel_reader, "_SECTION_PX", 1000)
    cube = (noise((3, *SHAPE)) * 30 + 1000).astype(dtype)
    cube[:, 100] = 5  # a constant row is stored in another column of a compressed table
    path = write_image(tmp_path / f"a_gri.fits{suffix}", cube, compressed=compressed)
    for image, plane in zip(only_tile(path).images, fits.getdata(path), strict=True):
        np.testing.assert_array_equal(
            read_band(image, BOX).pixels, plane[77:163, 31:200].astype("f4")
        )


def test_scaled_integers_are_scaled_and_their_blanks_invalid(tmp_path):
    stored = (noise() * 100).astype(np.int16)
    stored[5, 6] = -32768
    path = write_image(tmp_path / "a.fits", stored)
    with fits.open(path, "update", do_not_scale_image_data=True) as hdus:
        hdus[0].header.update(BSCALE=0.5, BZERO=10.0, BLANK=-32768)
    np.testing.assert_array_equal(
        band_pixels(path), np.where(stored == -32768, np.nan, stored / 2 + 10)
    )


@pytest.mark.parametrize(
    ("word", "convert", "bad"),
    [("rms", 1, 1e16), ("var", 2, np.inf), ("invvar", -2, 0), ("weight", -2, np.nan)],
)
def test_every_kind_of_noise_map_gives_the_same_noise_and_holes(tmp_path, word, convert, bad):
    rms = np.where(np.arange(SHAPE[1]) // 10 == 12, 6.0, 1.0) * np.ones(SHAPE)
    values = rms**convert
    values[10:13, 20:22] = bad
    write_image(tmp_path / "a_r.fits", noise() * rms)
    write_image(tmp_path / f"a_r_{word}.fits", values, wcs=False)
    found = read_all(tmp_path)
    rms[10:13, 20:22] = np.nan
    np.testing.assert_allclose(found.blocks[0].reference.rms, rms, rtol=1e-6)
    np.testing.assert_array_equal(np.isnan(found.blocks[0].reference.pixels), np.isnan(rms))
    assert len(found.objects) == 0


@pytest.mark.parametrize(("dtype", "extra"), [("u2", {}), ("i4", {"BLANK": 2**31 - 1})])
def test_only_the_bad_bits_of_a_mask_with_named_bits_count(tmp_path, dtype, extra):
    mask = np.full(SHAPE, 1 << 5 | 1 << 15, dtype)
    mask[3, 4] |= 1 << 1
    bits = {"MP_SAT": 1, "HIERARCH MP_DETECTED": 5, "HIERARCH MP_SENSOR_EDGE": 15}
    planes = {
        "IMAGE": (field()[0], {}),
        "MASK": (mask, bits | extra),
        "VARIANCE": (np.ones(SHAPE), {}),
    }
    path = write_hdus(
        tmp_path / "a.fits",
        [(data, wcs_cards() | cards | {"EXTTYPE": kind}) for kind, (data, cards) in planes.items()],
    )
    assert np.argwhere(np.isnan(band_pixels(path))).tolist() == [[3, 4]]
    assert np.isnan(band_pixels(path, mask_bits="sensor_edge")).all()
    with pytest.raises(InputError, match=r"no bit named TRAIL.*SAT, DETECTED"):
        band_pixels(path, mask_bits="TRAIL")


def test_one_maskbits_image_masks_each_band_by_its_own_bits(tmp_path):
    mask = np.full(SHAPE, 1 << 11, np.int32)
    mask[1, 1], mask[2, 2] = 1 << 2, 1 << 3
    for name, data in ("image-g", None), ("image-r", None), ("maskbits", mask):
        write_image(tmp_path / f"legacysurvey-1238p245-{name}.fits.fz", data, compressed={})
    bands = read_all(tmp_path).blocks[0].bands
    holes = {band: np.argwhere(np.isnan(held.pixels)).tolist() for band, held in bands.items()}
    assert holes == {"g": [[1, 1]], "r": [[2, 2]]}


@pytest.mark.parametrize("compressed", [None, DITHERED])
def test_blank_sky_is_invalid_even_after_dithering_but_a_lone_zero_is_not(tmp_path, compressed):
    pixels = noise()
    pixels[:, :100] = pixels[50, 150] = 0
    found = read_all(write_image(tmp_path / "a.fits", pixels, compressed=compressed))
    invalid = np.isnan(found.blocks[0].reference.pixels)
    assert invalid[:, :100].all()
    assert not invalid[:, 102:].any()
    assert len(found.objects) == 0
    assert found.blocks[0].area_deg2 == pytest.approx(200 * 140 * (0.2 / 3600) ** 2, rel=0.01)


def test_dithered_zero_weights_are_invalid(tmp_path):
    weight = 100 + noise()
    weight[:, :100] = 0
    write_image(tmp_path / "a.fits", noise())
    write_image(tmp_path / "a_wht.fits.fz", weight, compressed=DITHERED)
    np.testing.assert_array_equal(np.isnan(band_pixels(tmp_path)), weight == 0)


@pytest.fixture
def remote(tmp_path):
    def put(path):
        url = f"memory://{tmp_path.name}/{path.name}"
        fsspec.filesystem("memory").pipe_file(url, path.read_bytes())
        return url

    yield put
    fsspec.filesystem("memory").rm(f"/{tmp_path.name}", recursive=True)


@pytest.mark.parametrize("compressed", [None, DITHERED])
def test_a_block_of_a_remote_file_fetches_only_its_own_rows(
    tmp_path, remote, monkeypatch, compressed
):
    path = write_image(tmp_path / "a.fits", noise((2000, 400)), compressed=compressed)
    (image,), sizes, read = only_tile(remote(path)).images, [], MemoryFile.read
    monkeypatch.setattr(
        MemoryFile, "read", lambda file, size: sizes.append(size) or read(file, size)
    )
    np.testing.assert_array_equal(read_band(image, BOX).pixels, fits.getdata(path)[77:163, 31:200])
    assert 0 < sum(sizes) < 0.2 * path.stat().st_size


def test_a_web_server_that_sends_only_whole_files_is_read(tmp_path):
    path = write_image(tmp_path / "data/a_r.fits", noise((400, 400)))
    with served(tmp_path) as root:
        for url in f"{root}/data/a_r.fits?token=secret", f"{root}/data/":
            (image,) = only_tile(url).images
            assert image.band == "r"
            expected = fits.getdata(path)[77:163, 31:200]
            np.testing.assert_array_equal(read_band(image, BOX).pixels, expected)
        with pytest.raises(InputError, match=r"gone\.fits: no such file"):
            only_tile(f"{root}/gone.fits?token=secret")


def test_a_lost_connection_is_not_blamed_on_the_file(tmp_path, remote, monkeypatch):
    (image,) = only_tile(remote(write_image(tmp_path / "a.fits"))).images

    def fail(*args, **kwargs):
        raise ConnectionResetError

    monkeypatch.setattr(MemoryFileSystem, "_open", fail)
    with pytest.raises(ConnectionResetError):
        read_band(image, BOX)
