import errno
import os

import numpy as np
import pytest
import zarr

from lensfinder.io.files import Folder
from lensfinder.storage.stamp_store import StampReader, StampWriter, shards
from lensfinder.surveys.measuring import SurveyStamps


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
