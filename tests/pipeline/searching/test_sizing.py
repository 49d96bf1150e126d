import pytest

import lensfinder
from lensfinder.searching import driver, sizing
from tests.searching import untrained_model, write_tiles, written_at


@pytest.mark.parametrize(("workers", "blocks"), [(1, 1), (3, 6)])
def test_one_image_is_divided_among_the_workers_and_resumes_with_any_number(
    tmp_path, monkeypatch, workers, blocks
):
    def search(workers):
        lensfinder.search(tmp_path / "tiles", tmp_path / "run", workers=workers, **options)
        return written_at(tmp_path / "run", "units/*/objects.parquet")

    write_tiles(tmp_path / "tiles", columns=[(0, 900)])
    options = {"model": untrained_model(tmp_path / "model"), "until": "stamps"}
    opened = driver.open_runner
    monkeypatch.setattr(sizing, "TINY_PIXELS", 0)
    monkeypatch.setattr(sizing, "SMALLEST_BLOCK_PX", 128)
    monkeypatch.setattr(driver, "open_runner", lambda **_: opened(tiny=True))
    written = search(workers)
    assert len(written) == blocks
    assert search(8) == written
