import json

import pytest

import lensfinder
from lensfinder.bundles.bundle import SHIPPED, load_bundle, shipped_folder
from tests.searching import untrained_model


def test_shipped_bundles_load_and_stay_small():
    assert list(lensfinder.models()["name"]) == list(SHIPPED)
    assert all(len(load_bundle(name).networks()) == 5 for name in SHIPPED)
    files = [file for name in SHIPPED for file in shipped_folder(name).iterdir()]
    assert sum(file.stat().st_size for file in files) < 20e6


def test_changed_weights_are_refused(tmp_path):
    untrained_model(tmp_path)
    weights = tmp_path / "committee.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    with pytest.raises(lensfinder.InputError, match=r"committee\.safetensors.*checksum"):
        load_bundle(tmp_path).networks()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "format_version"),
        ({"preprocessing": "other"}, "preprocessing 'other'"),
        ({"committee": [{"architecture": "unheard-of"}]}, "unheard-of"),
        ({"committee": [{"architecture": "compact", "options": {"channels": 4}}]}, "do not fit"),
    ],
)
def test_a_bundle_that_this_version_cannot_run_is_refused(tmp_path, change, cause):
    untrained_model(tmp_path)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(lensfinder.InputError, match=cause):
        load_bundle(tmp_path).networks()
