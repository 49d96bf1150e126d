import pytest

import lensfinder
from lensfinder.searching import driver, sizing
from lensfinder.searching.settings import SearchSettings
from lensfinder.searching.setup import set_up
from lensfinder.storage.remembered import RankSettings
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


@pytest.mark.parametrize(("prestarted", "limit"), [(False, 10), (True, 10), (True, 1500)])
def test_a_small_search_with_many_objects_uses_workers_that_are_already_starting(
    tmp_path, monkeypatch, prestarted, limit
):
    write_tiles(tmp_path / "tiles")
    monkeypatch.setattr(sizing, "are_prestarted", lambda: prestarted)
    monkeypatch.setattr(sizing, "TINY_OBJECTS", limit)
    settings = SearchSettings(inputs=tmp_path / "tiles", out=tmp_path / "run")
    prepared = set_up(settings, RankSettings(), local=True)
    assert prepared.job.model.exact
    assert prepared.tiny == (not prestarted or limit == 1500)
