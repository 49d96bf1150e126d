import h5py
import numpy as np
import pyarrow as pa
import pytest
import zarr

from lensfinder.errors import InputError
from lensfinder.flags import Flag
from lensfinder.io.files import Folder
from lensfinder.storage.stamp_store import StampWriter
from lensfinder.surveys.cutouts.files import find_cutouts
from lensfinder.surveys.cutouts.reading import read_cutouts
from lensfinder.surveys.measuring import SurveyStamps
from tests.fits_files import blob, centroid, noise, wcs_cards, write_image

STACK = noise((7, 2, 64, 64))


def read(inputs, **settings):
    batches = list(
        read_cutouts(
            find_cutouts(inputs, **settings), model_bands="ugri", pixel_scale_arcsec=0.2,
            pixel_scale_range_arcsec=(0.02, 0.5), batch_size=3,
        )
    )  # fmt: skip
    return pa.concat_tables(b.rows for b in batches), np.concatenate([b.pixels for b in batches])


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", lambda path: np.save(path, STACK)),
        ("a.npy", lambda path: np.save(path, np.asfortranarray(STACK.astype(">f8")))),
        ("a.h5", lambda path: save_hdf5(path, images=STACK.transpose(0, 2, 3, 1), psf=STACK)),
        ("a.zarr", lambda path: zarr.save_array(path, STACK)),
        ("a.fits", lambda path: write_image(path, STACK, wcs=False)),
    ],
)
def test_a_stack_in_any_format_gives_the_same_padded_stamps(tmp_path, name, save):
    save(tmp_path / name)
    for inputs in tmp_path / name, tmp_path:
        rows, pixels = read(inputs, bands="r,g", pixel_scale=0.2)
        expected = np.full((7, 4, 101, 101), np.nan, np.float32)
        expected[:, [2, 1], 18:82, 18:82] = STACK
        np.testing.assert_array_equal(pixels, expected)
        assert rows["index"].to_pylist() == list(range(7))
        assert set(rows["flags"].to_pylist()) == {Flag.EDGE | Flag.NO_WCS}


def test_a_stack_is_resampled_about_its_middle_like_a_fits_cutout(tmp_path):
    images = np.array([blob((100, 100), 49.5, 49.5, flux=n + 1, sigma=3) + 1e-9 for n in range(6)])
    np.save(tmp_path / "a.npy", images)
    write_image(tmp_path / "b.fits", images[0], wcs=wcs_cards((100, 100), scale=0.15))
    _, pixels = read(tmp_path, pixel_scale=0.15)
    np.testing.assert_allclose(pixels[1], pixels[0], atol=1e-7)
    np.testing.assert_allclose(np.nansum(pixels[1:], axis=(1, 2, 3)), np.arange(1, 7), rtol=1e-3)
    np.testing.assert_allclose(centroid(pixels[4, 2]), 0, atol=0.01)


def test_bands_in_separate_files_are_one_row_and_other_names_are_other_rows(tmp_path):
    for name in "J1_g", "J1_r", "J2_r", "J3_r":
        write_image(tmp_path / f"{name}.fits", STACK[0, 0])
    rows, _ = read(tmp_path)
    assert rows["bands"].to_pylist() == ["g,r", "r", "r"]
    assert rows["file"][0].as_py().endswith("J1_r.fits")
    assert rows["ra"][0].as_py() == pytest.approx(150, abs=1e-4)


def test_the_challenges_layout_is_joined_and_its_masked_value_is_invalid(tmp_path):
    pixels = noise((101, 101)) * 1e-12
    pixels[3, 4] = 100
    for number, band in enumerate("RIGU", 1):
        write_image(tmp_path / f"Band{number}/imageSDSS_{band}-100004.fits", pixels)
    rows, stamps = read(tmp_path)
    assert rows["bands"].to_pylist() == ["u,g,r,i"]
    assert np.argwhere(np.isnan(stamps[0])).tolist() == [[band, 3, 4] for band in range(4)]


def test_a_runs_stamps_are_read_back_with_their_holes_and_positions(tmp_path):
    pixels = noise((4, 1, 101, 101))
    pixels[1, 0, :9] = np.nan
    wcs = np.arange(32.0).reshape(4, 8)
    writer = StampWriter(
        Folder(tmp_path / "stamps.zarr"), np.arange(4), ["i"], pixel_scale_arcsec=0.2
    )
    writer.append(SurveyStamps(pixels, np.ones((4, 1), np.float32), wcs))
    writer.close()
    rows, stamps = read(tmp_path / "stamps.zarr")
    np.testing.assert_array_equal(stamps[:, 3:], pixels)
    assert rows["dec"].to_pylist() == wcs[:, 1].tolist()
    next((tmp_path / "stamps.zarr/pixels").glob("c.*")).unlink()
    with pytest.raises(InputError, match="stamps are missing"):
        read(tmp_path / "stamps.zarr")


def test_ids_in_a_file_are_kept_exactly(tmp_path):
    save_hdf5(tmp_path / "a.h5", images=STACK[:, 0], object_id=2**62 + np.arange(7))
    assert read(tmp_path, pixel_scale=0.2)[0]["id"][6].as_py() == str(2**62 + 6)


@pytest.mark.parametrize(
    ("array", "settings", "message"),
    [
        (STACK[:, 0], {}, "--pixel-scale"),
        (STACK, {"pixel_scale": 0.2}, "2 band.*--bands"),
        (STACK[:3, 0], {"pixel_scale": 0.2}, "3 objects or 3 bands"),
        (np.ones(5), {}, "no array of numbers"),
        (np.array([{}, {}]), {}, "cannot be read as npy.*Python objects"),
    ],
)
def test_what_an_array_does_not_say_is_asked_for(tmp_path, array, settings, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.npy", **settings)


@pytest.mark.parametrize("name", ["a.npy", "a.h5", "a.zarr"])
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, name):
    (tmp_path / name).write_text("not an array")
    with pytest.raises(InputError, match=f"{name}: cannot be read as"):
        read(tmp_path / name)
