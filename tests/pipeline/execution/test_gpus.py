"""Searches on GPUs. Those not marked `gpu` check the wiring alone, and need no device."""

import os
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
import zarr

import lensfinder
from lensfinder.bundles import scorer
from lensfinder.bundles.bundle import load_bundle
from lensfinder.bundles.scorer import Scorer
from lensfinder.errors import InputError
from lensfinder.execution import gpus
from lensfinder.execution.clusters import open_runner
from lensfinder.searching import costs, driver, sizing
from lensfinder_core.committee import Committee
from lensfinder_core.preprocessing.square import foveated
from tests import disturbances
from tests.devices import PretendedGpu
from tests.searching import scores_by_id
from tests.services import HOST, listening_hosts

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
with_dask_cuda = pytest.mark.skipif(not find_spec("dask_cuda"), reason="dask-cuda is not installed")


@pytest.fixture
def survey(tmp_path_factory):
    return disturbances.shared_survey(tmp_path_factory)


@pytest.fixture
def two_pretended_gpus(monkeypatch, survey):
    """Only this process is deceived, once it has made the survey: workers still find no device."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setenv("DASK_CUDA_TEST_DISABLE_DEVICE_SPECIFIC", "1")


def stamps(count):
    return np.random.default_rng(0).normal(size=(count, 2, 101, 101)).astype(np.float32)


@without_gpu
@pytest.mark.parametrize("workers", [None, 1])
def test_asking_for_cuda_without_it_is_an_error(survey, tmp_path, workers):
    with pytest.raises(InputError, match="finds no CUDA device"):
        survey.search(tmp_path / "run", device="cuda", workers=workers)
    assert not (tmp_path / "run" / "run.json").exists()


@without_gpu
@with_dask_cuda
@pytest.mark.usefixtures("two_pretended_gpus")
def test_each_gpu_gets_workers_that_never_fall_back_to_the_cpu(survey, tmp_path):
    with open_runner(device="cuda", workers=3, share_gpus=True) as runner:
        client = runner.client
        client.wait_for_workers(3)
        seen = client.run(lambda: os.environ["CUDA_VISIBLE_DEVICES"])
        assert sorted(seen.values()) == ["0,1", "0,1", "1,0"]
        for worker in client.scheduler_info()["workers"].values():
            assert worker["resources"] == {"GPU": 1}
        assert listening_hosts(psutil.Process().children(recursive=True)) == {HOST}
        with pytest.raises(InputError, match="finds no CUDA device"):
            survey.search(tmp_path / "run", client=client, device="cuda")


@pytest.mark.usefixtures("two_pretended_gpus")
@pytest.mark.parametrize(("workers", "cause"), [(None, "need dask-cuda"), (3, "for only 2")])
def test_gpus_that_cannot_be_given_are_refused(monkeypatch, workers, cause):
    monkeypatch.setattr("lensfinder.execution.gpus.find_spec", lambda _: None)
    with pytest.raises(InputError, match=cause), open_runner(workers=workers, device="cuda"):
        pass


@pytest.mark.parametrize(
    ("count", "memory_gb", "exclusive", "shared", "expected"),
    [
        (1, 80, False, True, (gpus.LOCAL, 8, 2)),
        (1, 8, False, True, (gpus.LOCAL, 2, 8)),
        (1, 2, False, True, (gpus.LOCAL, 1, 8)),
        (1, 80, True, True, (gpus.LOCAL, 1, 8)),
        (4, 80, False, True, (gpus.DASK_CUDA, 16, 1)),
        (4, 80, False, False, (gpus.DASK_CUDA, 4, 4)),
    ],
)
def test_sixteen_cores_are_divided_among_the_gpus(
    monkeypatch, count, memory_gb, exclusive, shared, expected
):
    properties = SimpleNamespace(total_memory=memory_gb * 1e9)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    monkeypatch.setattr(gpus, "find_spec", lambda _: True)
    monkeypatch.setattr(gpus, "_is_exclusive", lambda: exclusive)
    kind, options, total = gpus.gpu_cluster(None, "auto", cores=16, shared=shared)
    assert (kind, total or options["n_workers"], options["threads_per_worker"]) == expected


@pytest.mark.parametrize(("start_s", "device"), [(10, "cpu"), (0, "auto")])
def test_auto_leaves_the_gpu_alone_if_the_cores_would_finish_first(
    survey, tmp_path, monkeypatch, start_s, device
):
    for module in (sizing, costs):
        monkeypatch.setattr(module, "may_have_gpus", lambda _: True)
    monkeypatch.setattr(costs, "GPU_START_SECONDS", start_s)
    monkeypatch.setattr(driver, "write_report", lambda *_, **__: None)
    assert survey.search(tmp_path / "run").record.settings["device"] == device
    assert (lensfinder.inspect(survey.tiles).meta["gpu_seconds"] is None) == (device == "cpu")


@pytest.mark.parametrize("keep", ["all", "candidates"])
def test_a_search_sends_each_pixel_once_and_fetches_only_kept_stamps(
    survey, tmp_path, monkeypatch, keep
):
    monkeypatch.setattr(driver, "write_report", lambda *_, **__: None)
    monkeypatch.setattr("lensfinder.bundles.scorer._committee", scorer._committee.__wrapped__)
    with PretendedGpu(monkeypatch) as gpu:
        for module in ("bundles.scorer", "searching.scanning"):
            monkeypatch.setattr(f"lensfinder.{module}.resolve_device", lambda _: gpu.name)
        survey.search(tmp_path / "run", keep=keep)
    assert scores_by_id(tmp_path / "run") == pytest.approx(scores_by_id(survey.reference), abs=1e-3)
    assert [size for size in gpu.sent if size > 4e5] == [400 * 300 * 4] * 4
    kept = sum(zarr.open(path)["row"].size for path in tmp_path.glob("run/units/*/stamps.zarr"))
    assert sum(gpu.fetched) == pytest.approx(kept * 101**2 * 4, rel=0.02)


@pytest.mark.gpu
@pytest.mark.parametrize("workers", [None, 1])
def test_a_gpu_gives_the_scores_of_a_cpu(survey, tmp_path, workers):
    survey.search(tmp_path / "gpu", device="cuda", workers=workers)
    survey.search(tmp_path / "cpu", device="cpu")
    assert scores_by_id(tmp_path / "gpu") == pytest.approx(scores_by_id(tmp_path / "cpu"), abs=1e-2)


@pytest.mark.gpu
def test_auto_puts_the_committee_of_each_worker_on_a_gpu(survey):
    model = Scorer.of(str(survey.model))
    with open_runner() as runner:
        devices = runner.client.run(lambda: model.committee().device.type)
    assert set(devices.values()) == {"cuda"}


@pytest.mark.gpu
def test_a_full_gpu_shrinks_the_batch(survey):
    committee = Committee(
        load_bundle(survey.model).networks(), foveated, device="cuda", exact_above=-np.inf
    )
    pixels = stamps(4096)
    expected = committee.score(pixels).score
    torch.cuda.empty_cache()
    # The stamps alone take more than this.
    allowed_bytes = torch.cuda.memory_reserved() + 2e8
    committee.batch_size = len(pixels)
    torch.cuda.set_per_process_memory_fraction(allowed_bytes / torch.cuda.mem_get_info()[1])
    try:
        scores = committee.score(pixels).score
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert committee.batch_size < len(pixels)
    np.testing.assert_allclose(scores, expected, atol=1e-3)
