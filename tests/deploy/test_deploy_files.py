"""What `.ci/check-deploy` cannot see: that the commands parse and the copied files exist."""

import os
import re
import shlex
from importlib import import_module
from pathlib import Path

import dask
import pytest
import typer
import yaml
from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed import Status
from distributed.cli import dask_worker

from lensfinder.cli import build_app
from lensfinder.execution import slurm
from tests import disturbances
from tests.services import HOST, run_to_end, wait_until

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
PARSERS = {
    ("dask", "scheduler"): "distributed.cli.dask_scheduler:main",
    ("dask", "worker"): "distributed.cli.dask_worker:main",
    ("dask", "cuda", "worker"): "dask_cuda.cli:worker",
}


def commands():
    for service in yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values():
        yield shlex.split(re.sub(r"\$\{\w+:-(\w+)\}", r"\1", service["command"]))
    for path in sorted(DEPLOY.glob("kubernetes/*.yaml")):
        for manifest in yaml.safe_load_all(path.read_text()):
            if pod := manifest.get("spec", {}).get("template"):
                yield pod["spec"]["containers"][0]["command"]


@pytest.mark.parametrize("words", [c for c in commands() if c[0] == "dask"], ids=" ".join)
def test_dask_knows_every_option(words):
    (start,) = (start for start in PARSERS if tuple(words[: len(start)]) == start)
    module, name = PARSERS[start].split(":")
    pytest.importorskip(module.partition(".")[0])
    parser = getattr(import_module(module), name)
    options = parser.make_context(name, words[len(start) :]).params
    # Dask hands options that it does not know to preload scripts.
    assert not options["preload_argv"]
    assert options["dashboard_address"].startswith(f"{HOST}:")


def test_lensfinder_knows_every_option():
    (words,) = (words for words in commands() if words[0] == "lensfinder")
    parser = typer.main.get_command(build_app()).commands[words[1]]
    assert parser.make_context(words[1], words[2:]).params["scheduler"].startswith("tls://")


def test_the_dockerfile_copies_what_exists_and_is_not_ignored():
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    sources = {name for line in lines if line.startswith("COPY") for name in line.split()[1:-1]}
    kept = re.findall(r"^!(.+)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert sources == set(kept)
    assert [name for name in sources if not (ROOT / name).exists()] == []


@pytest.mark.parametrize(
    ("kind", "threads", "workers", "directive"),
    [("cpu", 1, "16", "--cpus-per-task=16"), ("gpu", 2, "4", "--gres=gpu:1")],
)
def test_a_slurm_job_has_the_workers_of_its_kind(kind, threads, workers, directive):
    settings = yaml.safe_load((DEPLOY / f"slurm/{kind}.yaml").read_text())["jobqueue"]["slurm"]
    with dask.config.set({f"jobqueue.slurm.{key}": value for key, value in settings.items()}):
        script = SLURMJob(f"tls://{HOST}:8786").job_script()
    words = shlex.split(script.partition("-m distributed.cli.dask_worker")[2])
    options = dask_worker.main.make_context("worker", words).params
    assert (options["nthreads"], options["n_workers"]) == (threads, workers)
    assert not options["preload_argv"]
    assert f"#SBATCH {directive}" in script


def stand_in_for_slurm(folder, **programs):
    """The environment in which these shell scripts are Slurm's commands."""
    for program, script in ({"scancel": "true"} | programs).items():
        (folder / program).write_text(f"#!/bin/sh\ncd {folder}\n{script}\n")
        (folder / program).chmod(0o700)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def test_slurm_jobs_that_expire_are_replaced_and_finish_the_search(tmp_path, tmp_path_factory):
    """The first job's two workers retire after a second, before they can finish."""
    survey = disturbances.shared_survey(tmp_path_factory)
    settings = yaml.safe_load((DEPLOY / "slurm/cpu.yaml").read_text())
    settings["jobqueue"]["slurm"] |= {"cores": 2, "processes": 2}
    settings["jobqueue"]["slurm"]["scheduler-options"]["host"] = HOST
    (tmp_path / "site.yaml").write_text(yaml.safe_dump(settings))
    expiring = "s/--lifetime=230m --lifetime-stagger=4m/--lifetime=1s/"
    sbatch = f"""
        if [ -e first ]; then job=second; cp "$1" $job
        else job=first; sed '{expiring}' "$1" >$job; fi
        bash $job >$job.log 2>&1 &
        echo $!"""
    code = run_to_end(
        *(DEPLOY / "slurm/search.py", 1, *survey.command(tmp_path / "run")[3:]),
        log=tmp_path / "log",
        HOME=tmp_path,
        DASK_CONFIG=tmp_path / "site.yaml",
        DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT="1s",
        **stand_in_for_slurm(tmp_path, sbatch=sbatch),
    )
    printed = (tmp_path / "log").read_text()
    assert (code, "Traceback" in printed) == (0, False), printed
    assert (tmp_path / "second").exists()
    assert not list(tmp_path.glob(".dask-jobqueue*"))
    survey.assert_matches(tmp_path / "run")


def test_jobs_that_end_before_joining_are_replaced_but_not_for_ever(tmp_path, monkeypatch, caplog):
    environment = stand_in_for_slurm(tmp_path, sbatch="echo 7 | tee -a submitted", squeue="echo 8")
    monkeypatch.setenv("PATH", environment["PATH"])
    monkeypatch.setattr(slurm, "SQUEUE_INTERVAL_S", 0)
    monkeypatch.setattr(slurm, "POLL_S", 0.02)
    scheduler = {"host": HOST, "dashboard_address": f"{HOST}:0"}
    with (
        SLURMCluster(cores=2, memory="1GB", scheduler_options=scheduler) as cluster,
        slurm.keeping_jobs(cluster, 1),
    ):
        wait_until(lambda: cluster.status is Status.closed, "it to give up", 60)
    assert (tmp_path / "submitted").read_text().split() == ["7"] * slurm.MOST_FAILED_ROUNDS
    assert "ended before a worker joined" in caplog.text


def test_the_images_have_the_python_of_the_tests():
    version = (ROOT / ".python-version").read_text().strip()
    assert f"FROM python:{version}-" in (DEPLOY / "Dockerfile").read_text()


def test_the_lowest_versions_that_are_allowed_are_the_tested_ones():
    floors = re.findall(r'"([\w-]+)(?:\[\w+\])?>=([\d.]+)', (ROOT / "pyproject.toml").read_text())
    tested = (ROOT / "constraints.txt").read_text().splitlines()
    assert floors
    assert [floor for floor in floors if "==".join(floor) not in tested] == []
