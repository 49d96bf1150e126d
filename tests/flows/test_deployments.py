"""deploy/prefect.yaml, on a real server with a process worker."""

import json
import shutil
from pathlib import Path

import psutil
import pytest

from tests.disturbances import fault_environment
from tests.searching import written_at
from tests.services import is_alive, run_to_end, started, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture(scope="module")
def deployments(server):
    """By name. The worker makes the pool, which `work-pool create` would ask GitHub about."""
    log = server.home / "worker.log"
    command = ["worker", "start", "--pool=lensfinder", "--type=process", "--install-policy=never"]
    options = {"PREFECT_WORKER_QUERY_SECONDS": 1, "cwd": server.home, **server.environment}
    with started("-m", "prefect", *command, log=log, **options) as worker:
        wait_until(lambda: server.post("work_pools/filter").json(), "the work pool")
        shutil.copy(DEPLOY / "prefect.yaml", server.home)
        prefect(server, "deploy", "--all")
        found = {each["name"]: each for each in server.post("deployments/filter").json()}
        # Its nightly run must not fall due during a test.
        server.post(f"deployments/{found['new-tiles']['id']}/pause_deployment").raise_for_status()
        yield found | {"worker": psutil.Process(worker.pid)}


def prefect(server, *arguments):
    log, options = server.home / "commands.log", {"cwd": server.home, **server.environment}
    code = run_to_end("-m", "prefect", "--no-prompt", *arguments, log=log, **options)
    assert code == 0, log.read_text() + (server.home / "worker.log").read_text()


def test_the_scheduled_deployment_searches_only_new_tiles(server, deployments, survey, tmp_path):
    assert [each["active"] for each in deployments["new-tiles"]["schedules"]] == [True]
    tiles, run = shutil.copytree(survey.tiles, tmp_path / "tiles"), tmp_path / "run"
    (tiles / "tile3_r.fits").rename(tmp_path / "late.fits")
    survey.search(run, inputs=tiles, keep="candidates")
    before = written_at(run, "units/*/scores.parquet")
    (tmp_path / "late.fits").rename(tiles / "tile3_r.fits")
    parameters = json.dumps(survey.options(run, inputs=str(tiles)))
    watch = ["--watch", "--watch-interval=1"]
    prefect(server, "deployment", "run", "search-survey/new-tiles", "--params", parameters, *watch)
    survey.assert_matches(run)
    assert before.items() < written_at(run, "units/*/scores.parquet").items()


def test_cancelling_stops_the_workers_and_frees_the_run(server, deployments, survey, tmp_path):
    run = tmp_path / "run"
    flow_run = server.post(
        f"deployments/{deployments['search']['id']}/create_flow_run",
        parameters=survey.options(run, workers=1),
        job_variables={"env": fault_environment(run, "stall", at=62)},
    ).json()
    wait_until((tmp_path / "run.journal.struck").exists, "a Dask worker to be busy")
    busy = deployments["worker"].children(recursive=True)
    # The fork server, and the worker that is its copy.
    assert sum("forkserver" in " ".join(process.cmdline()) for process in busy) >= 2
    server.post(f"flow_runs/{flow_run['id']}/set_state", state={"type": "CANCELLING"})
    wait_until(lambda: server.find("flow_runs", flow_run)[0]["state_type"] == "CANCELLED", "that")
    wait_until(lambda: not any(map(is_alive, busy)), "the workers to stop")
    assert not list(run.glob("locks/*.json"))
    assert survey.assert_resumes(run) > 0


def test_a_deployment_refuses_to_store_a_password(server, deployments):
    logins = [f"https://me:{start}hunter2@127.0.0.1/a.fits" for start in ("", "it's", "a/")]
    for url in (*logins, ["https://127.0.0.1/a.fits?sig=hunter2"]):
        answer = server.post(
            f"deployments/{deployments['search']['id']}/create_flow_run",
            parameters={"inputs": url, "out": "run"},
        )
        assert answer.is_client_error
    assert not server.holds("hunter2")
