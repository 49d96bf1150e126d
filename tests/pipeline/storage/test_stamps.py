import errno
import os

import numpy as np
import pytest
import zarr

from lensfinder.io.files import Folder
from lensfinder.storage.stamp_store import StampReader, StampWriter, shards
from lensfinder.surveys.measuring import SurveyStamps
from tests import disturbances
from tests.searching import written_at


def written(path, count, bands):
    pixels = np.random.default_rng(0).random((count, bands, 101, 101), np.float32)
    pixels[-1, 0, :40] = np.nan
    stamps = SurveyStamps(pixels, np.ones((count, bands), np.float32), np.zeros((count, 8)))
    writer = StampWriter(Folder(path), np.arange(count), "ugri"[:bands])
    for rows in shards(np.arange(count)):
        writer.append(stamps[rows])
    writer.close()
    return pixels


@pytest.mark.parametrize(("count", "bands"), [(1, 1), (259, 1), (35, 2), (17, 3)])
def test_zarr_itself_reads_the_shards(tmp_path, count, bands):
    pixels, group = written(tmp_path, count, bands), zarr.open(tmp_path, mode="r")
    np.testing.assert_array_equal(group["pixels"][:], np.nan_to_num(pixels))
    np.testing.assert_array_equal(group["valid"][:], ~np.isnan(pixels))
    reader, rows = StampReader(Folder(tmp_path), {}), np.unique([0, count // 2, count - 1])
    np.testing.assert_array_equal(reader.read(rows).pixels, pixels[rows])


@pytest.mark.parametrize("unit", [1.0, 1e-12, 3e5])
def test_compact_stamps_are_small_and_within_a_sliver_of_their_noise(tmp_path, unit):
    pixels = unit * np.random.default_rng(0).standard_normal((19, 3, 101, 101), np.float32)
    pixels[:, 0, 50, 50], pixels[-1, 0, :40], pixels[:, 2] = 1e7 * unit, np.nan, unit / 3
    noise = np.tile(np.float32([unit, unit, np.nan]), (19, 1))
    writer = StampWriter(Folder(tmp_path), np.arange(19), "gri", compact=True)
    writer.append(SurveyStamps(pixels, noise, np.zeros((19, 8))))
    writer.close()
    found = StampReader(Folder(tmp_path), {}).read(np.arange(19)).pixels
    np.testing.assert_allclose(found, pixels, rtol=0, atol=unit / 32)
    np.testing.assert_array_equal(found[:, 2], pixels[:, 2])
    np.testing.assert_array_equal(zarr.open(tmp_path)["pixels"][:], np.nan_to_num(found))
    assert sum(Folder(tmp_path).sizes().values()) < pixels[:, :2].nbytes / 3


def test_a_file_system_without_direct_writes_gets_ordinary_ones(tmp_path, monkeypatch):
    refused, usual = [], os.open

    def refusing(path, flags, *more, **options):
        if flags & os.O_DIRECT:
            refused.append(path)
            raise OSError(errno.EINVAL, "Invalid argument")
        return usual(path, flags, *more, **options)

    monkeypatch.setattr(os, "open", refusing)
    pixels = written(tmp_path, 64, 1)
    assert refused
    np.testing.assert_array_equal(zarr.open(tmp_path)["pixels"][:], np.nan_to_num(pixels))
    assert not list(tmp_path.rglob("*.partial"))


def test_a_compact_search_scores_alike_and_is_cut_again_only_for_exact_stamps(
    tmp_path, tmp_path_factory
):
    survey, run = disturbances.shared_survey(tmp_path_factory), tmp_path / "run"
    survey.search(run, keep="compact")
    survey.assert_matches(run)
    stamps = written_at(run, "units/*/stamps.zarr/pixels/*")
    compact_bytes = sum(path.stat().st_size for path in stamps)
    survey.search(run, keep="candidates")
    assert written_at(run, "units/*/stamps.zarr/pixels/*") == stamps
    survey.search(run, keep="all")
    assert sum(path.stat().st_size for path in stamps) > 3 * compact_bytes
