"""A scheduler and two workers as separate `dask` processes, over TLS. One claims to have a GPU."""

import gc
import os
import sys
import time
from contextlib import ExitStack, nullcontext
from pathlib import Path

import dask
import numpy as np
import psutil
import pyarrow as pa
import pytest
import torch
from distributed import Client, LocalCluster, Security, get_worker

import lensfinder
from lensfinder.bundles import scorer
from lensfinder.errors import InputError, LensfinderError, TransientError
from lensfinder.execution import local_cluster
from lensfinder.execution.clusters import open_runner
from lensfinder.execution.runners import stop_if_cancelled
from lensfinder.flags import Flag
from lensfinder.searching.driver import open_search
from lensfinder.searching.progress import Observer
from lensfinder.searching.settings import SearchSettings
from lensfinder.storage.remembered import RankSettings
from lensfinder_core.inference.int8 import supports_int8
from tests import disturbances
from tests.services import (
    HOST,
    PATIENCE_S,
    free_port,
    is_alive,
    listening_hosts,
    s3_server,
    started,
    wait_until,
)

TLS = "distributed.comm.tls"
without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")


@pytest.fixture
def survey(tmp_path_factory):
    return disturbances.shared_survey(tmp_path_factory)


def certificates(folder):
    """A certificate that signs itself, and its key."""
    made, certificate, key = Security.temporary(), folder / "cert.pem", folder / "key.pem"
    certificate.write_text(made.tls_ca_file)
    key.write_text(made.tls_client_key)
    return str(certificate), str(key)


def trusting(certificate, key):
    names = (f"{TLS}.ca-file", f"{TLS}.client.cert", f"{TLS}.client.key")
    return dask.config.set(dict(zip(names, (certificate, certificate, key), strict=True)))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    certificate, key = certificates(folder)
    common = [f"--host={HOST}", f"--dashboard-address={HOST}:0", "--no-dashboard"]
    common += [f"--tls-ca-file={certificate}", f"--tls-cert={certificate}", f"--tls-key={key}"]
    address = f"tls://{HOST}:{port}"
    worker = ["worker", address, "--no-nanny", f"--local-directory={folder}"]
    with s3_server(), trusting(certificate, key), ExitStack() as stack:
        for command in (
            ["scheduler", "--protocol=tls", f"--port={port}"],
            [*worker, "--name=cpu", "--nthreads=1"],
            [*worker, "--name=gpu", "--nthreads=2", "--resources=GPU=1"],
        ):
            stack.enter_context(
                started("-m", "dask", *command, *common, log=folder / "log", OMP_NUM_THREADS=1)
            )
        with Client(address, timeout=PATIENCE_S, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=PATIENCE_S)
            yield client


def test_separate_processes_and_a_run_on_s3_give_the_local_catalog(client, survey, monkeypatch):
    monkeypatch.setattr("lensfinder.searching.planning.TASK_UNITS", 1)
    survey.search("s3://survey/on-a-cluster", scheduler=client.scheduler.address, device="cpu")
    survey.assert_matches("s3://survey/on-a-cluster")


def test_cpu_and_gpu_workers_both_score_on_the_callers_client(
    client, survey, tmp_path, monkeypatch
):
    monkeypatch.setattr("lensfinder.searching.planning.TASK_UNITS", 1)

    def loads():
        return get_worker().name, scorer._committee.cache_info().misses

    def forget():
        scorer._committee.cache_clear()

    client.run(forget)
    survey.search(tmp_path / "run", client=client, keep="candidates")
    survey.assert_matches(tmp_path / "run")
    futures = [client.submit(loads, workers=name, pure=False) for name in ("cpu", "gpu")]
    assert dict(client.gather(futures)) == {"cpu": 1, "gpu": 1}


@pytest.mark.skipif(not supports_int8(), reason="this CPU has no int8")
def test_the_shipped_screen_and_int8_committee_on_workers_agree_with_float32(
    client, tmp_path, monkeypatch
):
    def search(name, **options):
        run = lensfinder.search(tmp_path / "sky/tiles", tmp_path / name, device="cpu", **options)
        table = pa.concat_tables(run.scored()).sort_by("id")
        return table["score"].to_numpy(), table["flags"].to_numpy() & Flag.SCREENED > 0

    sky = {"kind": "survey", "bands": "g,r,i", "tiles": 1, "tile_px": 1400, "lens_fraction": 0.05}
    lensfinder.simulate(tmp_path / "sky", **sky)
    monkeypatch.setattr("lensfinder.searching.driver.write_report", lambda *_, **__: None)
    exact, _ = search("small", top=1)
    monkeypatch.setattr("lensfinder.searching.sizing.TINY_PIXELS", 0)
    scores, stopped = search("large", top=1, client=client)
    assert 0.2 < stopped.mean() < 0.99
    best = np.argsort(-exact)[:5]
    np.testing.assert_allclose(scores[best], exact[best], atol=1e-3)
    rounding = np.abs(scores - exact)[~stopped]
    assert 1e-3 < rounding.max() < 1


def test_a_gpu_workers_threads_overlap(client):
    def meet(_):
        worker = get_worker()
        worker.arrived = getattr(worker, "arrived", 0) + 1
        deadline = time.monotonic() + 120
        while worker.arrived < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        return worker.name, worker.arrived

    with open_runner(client=client) as runner:
        assert list(runner.map(meet, range(2), prefer="gpu")) == [("gpu", 2)] * 2


def test_tasks_in_flight_are_bounded(client):
    items = iter(range(100))
    with open_runner(client=client, device="cpu") as runner:
        results, ahead = [], 0
        for result in runner.map(abs, items):
            results.append(result)
            ahead = max(ahead, 100 - items.__length_hint__() - len(results))
    assert sorted(results) == list(range(100))
    assert 3 <= ahead <= 8


@pytest.mark.parametrize("own_client", [True, False])
def test_a_task_stops_when_its_driver_has_gone(client, tmp_path, own_client):
    def endless(path):
        if path is None:
            return
        Path(path).touch()
        try:
            while True:
                stop_if_cancelled()
                time.sleep(0.01)
        finally:
            Path(path).unlink()

    running = tmp_path / "running"
    where = {"scheduler": client.scheduler.address} if own_client else {"client": client}
    with open_runner(**where, device="cpu") as runner:
        results = runner.map(endless, [None, str(running)])
        next(results)
        wait_until(running.exists, "the task to start")
    wait_until(lambda: not running.exists(), "the task to stop", 30)


@without_gpu
def test_cuda_on_workers_without_it_is_an_error(client, survey, tmp_path):
    with pytest.raises(InputError, match="finds no CUDA device"):
        survey.search(tmp_path / "run", client=client, device="cuda")
    assert not list(tmp_path.glob("run/units/*/scores.parquet"))


def test_missing_or_foreign_certificates_are_named(client, tmp_path):
    for files in ((None, None), certificates(tmp_path)):
        with trusting(*files), pytest.raises(InputError, match="TLS__CA_FILE"):
            ExitStack().enter_context(open_runner(scheduler=client.scheduler.address))


@pytest.mark.parametrize("listed", [False, True])
def test_scoring_starts_while_most_headers_are_unread(client, survey, tmp_path, listed):
    def stop(_):
        raise InputError("enough")

    observer = Observer()
    observer.progress = lambda: nullcontext(stop)
    (tmp_path / "tiles").mkdir()
    for index in range(2000):
        (tmp_path / f"tiles/tile{index}_r.fits").symlink_to(survey.tiles / "tile0_r.fits")
    options = {"inputs": tmp_path / "tiles", "model": survey.model, "keep": "candidates"}
    settings = SearchSettings(out=tmp_path / "run", catalog=[survey.galaxies] * listed, **options)
    with (
        open_search(settings, RankSettings(), client=client) as search,
        pytest.raises(InputError, match="enough"),
    ):
        search.score(observer)
    assert list(tmp_path.glob("run/units/*/scores.parquet"))
    assert len(list(tmp_path.glob("run/tiles/*.json"))) < 200
    assert len(list(tmp_path.glob("run/catalog/*"))) < 200


def test_a_lost_scheduler_may_pass_and_is_found_again():
    port = free_port()
    options = {"host": HOST, "dashboard_address": f"{HOST}:0", "scheduler_port": port}
    options |= {"n_workers": 1, "threads_per_worker": 1, "processes": False, "protocol": "tcp://"}
    with dask.config.set({"distributed.comm.timeouts.connect": "5s"}), ExitStack() as stack:
        with LocalCluster(**options):
            runner = stack.enter_context(open_runner(scheduler=f"tcp://{HOST}:{port}"))
            results = runner.map(abs, range(1000))
            next(results)
        with pytest.raises(TransientError, match="scheduler"):
            list(results)
        wait_until(lambda: runner.client.status == "closed", "the client to give up")
        with LocalCluster(**options):
            assert list(runner.map(abs, [-1])) == [1]


def test_a_local_cluster_is_private_and_is_not_waited_for_once_dead(monkeypatch):
    monkeypatch.setitem(local_cluster.CONFIG, "distributed.scheduler.no-workers-timeout", "10ms")
    environment, before = dict(os.environ), set(psutil.Process().children(recursive=True))
    with open_runner(workers=1, device="cpu") as runner:
        started_since = set(psutil.Process().children(recursive=True)) - before
        assert listening_hosts(filter(is_alive, started_since)) == {HOST}
        assert runner.client.scheduler.address.startswith(f"tls://{HOST}:")
        assert all(runner.client.run(gc.isenabled).values())
        runner.client.retire_workers(list(runner.client.nthreads()), close_workers=True)
        with pytest.raises(LensfinderError, match="Every worker has died"):
            list(runner.map(abs, [0]))
    wait_until(lambda: not any(map(is_alive, started_since)), "the cluster to end", 30)
    assert dict(os.environ) == environment


def test_workers_are_quiet_and_import_nothing_from_the_working_folder(
    survey, tmp_path, monkeypatch, capfd
):
    (tmp_path / "pyarrow.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(filter(None, sys.path)))
    with open_runner(workers=1, device="cpu") as runner:
        survey.search("run", client=runner.client, until="stamps")
    assert "Warning" not in capfd.readouterr().err
