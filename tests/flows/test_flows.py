"""Flows called from Python."""

import json
import shutil

import jsonschema
import pytest
from astropy.table import Table

import lensfinder
from lensfinder.bundles.bundle import load_bundle
from lensfinder.errors import InputError, LensfinderError
from tests.disturbances import TOP
from tests.services import WebServer, files_in, run_to_end, wait_until

PASSWORD = "not-for-prefect"


@pytest.fixture
def flows(server, monkeypatch):
    import lensfinder_flows  # isort: skip
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import temporary_settings

    monkeypatch.setattr("lensfinder_flows.tasks.RETRY_DELAYS_S", [0.0, 0.0])
    with temporary_settings({"PREFECT_API_URL": server.url}):
        yield lensfinder_flows
        # Whatever is unsent when the server goes would be tried again for a minute at exit.
        EventsWorker.drain_all()
        APILogWorker.drain_all()


def attempts(server, flow_run, *, stages):
    """How often each task ran, once the server has heard of the end of them all."""

    def ended():
        tasks = server.find("task_runs", flow_run)
        found = {task["name"]: task["run_count"] for task in tasks if task["end_time"]}
        return len(found) >= stages and found

    return wait_until(ended, "the task runs")


def test_the_flow_gives_the_catalog_of_the_function_and_shows_it(flows, server, survey, tmp_path):
    run = flows.search_survey(**survey.options(tmp_path / "run", inputs=survey.tiles))
    survey.assert_matches(tmp_path / "run")
    flow_run = server.latest_run()
    assert flow_run["state_type"] == "COMPLETED"
    stages = ["plan", "score", "merge", "rank", "report"]
    assert attempts(server, flow_run, stages=5) == dict.fromkeys(stages, 1)
    shown = server.artifacts(flow_run)
    assert shown.keys() == {"progress", "status", "thresholds", "candidates"}
    assert shown["progress"] == 100
    ids = [row["id"] for row in json.loads(shown["candidates"])]
    assert ids == [str(each) for each in run.candidates()["id"]]


def test_a_failed_tile_fails_the_flow_after_the_others_are_ranked(flows, server, survey, tmp_path):
    tiles = shutil.copytree(survey.tiles, tmp_path / "tiles")
    shutil.copytree(survey.reference, tmp_path / "run")
    (tiles / "tile9_r.fits").write_bytes((tiles / "tile0_r.fits").read_bytes()[:9000])
    with pytest.raises(LensfinderError, match=r"1 of the tiles failed.*tile9_r\.fits"):
        flows.search_survey(**survey.options(tmp_path / "run", inputs=tiles, top=TOP + 1))
    flow_run = server.latest_run()
    assert flow_run["state_type"] == "FAILED"
    assert "tile9" in server.artifacts(flow_run)["failed-tiles"]
    assert len(lensfinder.Run.open(tmp_path / "run").candidates()) == TOP + 1


def test_bad_input_is_not_tried_again(flows, server, survey, tmp_path):
    with pytest.raises(InputError, match="no such file"):
        flows.search_survey(**survey.options(tmp_path / "run", inputs=tmp_path / "absent"))
    assert attempts(server, server.latest_run(), stages=1) == {"plan": 1}


def test_an_outage_is_tried_again_and_no_password_is_stored(flows, server, survey, tmp_path):
    with WebServer(files_in(survey.tiles, password=PASSWORD)) as web:
        url = web.url.replace("://", f"://user:{PASSWORD}@") + f"/tile0_r.fits?sig={PASSWORD}"
        web.go_away(after=0, method="HEAD", busy=True)
        with pytest.raises(LensfinderError, match="A connection failed"):
            flows.search_survey.with_options(name="renamed")(url, tmp_path / "run")
    flow_run = server.latest_run()
    assert attempts(server, flow_run, stages=1) == {"plan": 3}
    assert flow_run["parameters"]["inputs"] == f"{web.url}/tile0_r.fits"
    wait_until(lambda: "Finished in state Failed" in str(server.find("logs", flow_run)), "logs")
    assert server.holds(f"{web.url}/tile0_r.fits")
    assert not server.holds(PASSWORD)


def test_export_and_report_flows_write_their_files(flows, server, survey, tmp_path):
    run = shutil.copytree(survey.reference, tmp_path / "run")
    (run / "report.html").unlink()
    flows.threshold_report(run, top=3)
    assert (run / "report.html").exists()
    assert json.loads(server.artifacts(server.latest_run())["thresholds"])[0]["candidates"] == 3
    flows.export_catalog(run, tmp_path / "best.fits")
    assert len(Table.read(tmp_path / "best.fits")) == 3
    assert len(json.loads(server.artifacts(server.latest_run())["exported"])) == 3


def test_the_fit_flow_fits_a_run_and_shows_its_rows(flows, server, survey, tmp_path):
    run = shutil.copytree(survey.reference, tmp_path / "run")
    flows.fit_lenses(run, top=1)
    (shown,) = json.loads(server.artifacts(server.latest_run())["mass-models"])
    assert shown["fit_note"] == Table.read(run / "candidates.csv")["fit_note"][0] != ""


def test_training_and_adaptation_flows_make_models_and_show_their_cards(flows, server, tmp_path):
    quick = {"members": 1, "shared_rounds": 0, "member_rounds": 1}
    quick |= {"stamps": 64, "steps": 2, "held_out": 100}
    model = tmp_path / "model"
    flows.train_model(model, instrument="space", architecture="compact", radii="without", **quick)
    assert server.artifacts(server.latest_run())["model-card"] == (model / "README.md").read_text()
    lensfinder.simulate(tmp_path / "sky", kind="survey", instrument="space", tiles=1, tile_px=1500)
    lensfinder.search(tmp_path / "sky", tmp_path / "run", model=model, fpr=0.1)
    flows.adapt_model(tmp_path / "run", tmp_path / "adapted", examples=50, steps=2)
    assert server.artifacts(server.latest_run()).keys() == {"trial", "model-card"}
    assert load_bundle(tmp_path / "adapted").fingerprint() != load_bundle(model).fingerprint()


def test_a_server_gets_help_and_json_types_and_refuses_credentials_in_any_text(flows):
    schema = flows.search_survey.parameters.model_dump_for_openapi()
    assert schema["required"] == ["inputs", "out"]
    assert not {"client", "observer"} & schema["properties"].keys()
    assert "best N" in schema["properties"]["top"]["description"]
    validator = jsonschema.Draft202012Validator(schema)
    good = {"inputs": ["a", "s3://b/c"], "out": "run", "fpr": [0.1], "reading": {"max_mag": 22}}
    validator.validate(good)
    secret = f"https://user:{PASSWORD}@127.0.0.1/a"
    for bad in ({"inputs": [secret]}, {"known": secret}, {"scheduler": secret}, {"keep": "few"}):
        assert not validator.is_valid(good | bad)


def test_a_wrong_option_leaves_no_password_in_the_server(flows, server, tmp_path):
    url = f"https://user:{PASSWORD}@127.0.0.1/tile.fits"
    with pytest.raises(InputError, match="fpr"):
        flows.search_survey(url, tmp_path / "run", fpr=url)
    flow_run = server.latest_run()
    wait_until(lambda: "Finished in state Failed" in str(server.find("logs", flow_run)), "logs")
    assert not server.holds(PASSWORD)


def test_a_bare_script_runs_a_flow_with_no_server_and_no_telemetry(survey, tmp_path, monkeypatch):
    """The script has no `__main__` guard, and so also shows that workers do not run it again."""
    for name in ("DO_NOT_TRACK", "PREFECT_SERVER_ANALYTICS_ENABLED"):
        monkeypatch.delenv(name)
    script, log = tmp_path / "script.py", tmp_path / "log"
    script.write_text(
        f"""
import os, sys
print("script started", flush=True)

def stop_unless_quiet(event, arguments):
    if event == "import" and arguments[0] == "prefect":
        assert os.environ["DO_NOT_TRACK"] == "1"
        assert os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"] == "false"
        print("checked before Prefect", flush=True)

sys.addaudithook(stop_unless_quiet)
from lensfinder_flows import search_survey
search_survey(**{survey.options(tmp_path / "run", workers=1)!r})
"""
    )
    patience = {"PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": 300}
    assert run_to_end(script, log=log, **patience) == 0, log.read_text()
    assert log.read_text().count("script started") == 1
    assert "checked before Prefect" in log.read_text()
    survey.assert_matches(tmp_path / "run")
