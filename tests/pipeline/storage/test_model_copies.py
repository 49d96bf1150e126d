import shutil

import pytest

import lensfinder
from tests.searching import scores_by_id, untrained_model, write_tiles, written_at


@pytest.fixture
def search(tmp_path, monkeypatch):
    monkeypatch.setattr("lensfinder.searching.driver.Search.report", lambda self: None)
    monkeypatch.setattr("lensfinder.bundles.bundle.shipped_folder", lambda name: tmp_path / name)
    untrained_model(tmp_path / "ground")
    write_tiles(tmp_path / "tiles", columns=[(0, 200)], width=400, height=200)
    return lambda out="run", **options: lensfinder.search(
        tmp_path / "tiles", tmp_path / out, top=3, **options
    )


def test_a_run_goes_on_with_its_own_weights_after_an_upgrade(search, tmp_path):
    first = scores_by_id(search())
    write_tiles(tmp_path / "tiles", columns=[(0, 200), (200, 400)], width=400, height=200)
    whole = scores_by_id(search("whole"))
    untrained_model(tmp_path / "ground", seed=1)
    assert scores_by_id(search()) == whole != first

    stamps = written_at(tmp_path / "run", "units/*/stamps.zarr/**/*")
    assert scores_by_id(search(model="ground")) == scores_by_id(search("new")) != whole
    assert written_at(tmp_path / "run", "units/*/stamps.zarr/**/*") == stamps
    assert len(list(tmp_path.glob("run/models/*/manifest.json"))) == 2


def test_a_moved_run_needs_no_other_copy_of_a_users_model(search, tmp_path):
    model = untrained_model(tmp_path / "mine", seed=2)
    first = scores_by_id(search(model=model))
    shutil.rmtree(model)
    shutil.move(tmp_path / "run", tmp_path / "moved")
    assert len(lensfinder.completeness(tmp_path / "moved", count=2, psf_fwhm=0.8))
    units = written_at(tmp_path / "moved", "units/**/*")
    for _ in range(2):
        assert scores_by_id(search("moved")) == first
    assert written_at(tmp_path / "moved", "units/**/*") == units
    (copy,) = tmp_path.glob("moved/models/*")
    assert scores_by_id(search("new", model=copy)) == first


def test_a_damaged_copy_is_found_and_mended(search, tmp_path):
    model = untrained_model(tmp_path / "mine", seed=2)
    run = search(model=model)
    (weights,) = tmp_path.glob("run/models/*/committee.safetensors")
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-1])
    shutil.move(model, tmp_path / "away")
    assert "no intact copy" in lensfinder.status(run, verify=True).meta["damaged"][0]
    with pytest.raises(lensfinder.InputError, match="--model"):
        search()
    search(model=tmp_path / "away")
    assert weights.read_bytes() == whole
