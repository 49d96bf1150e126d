"""Tiles, catalogs, models and runs on S3 and on a read-only web server."""

import logging

import pytest

import lensfinder
from lensfinder.errors import InputError, TransientError
from tests import disturbances
from tests.searching import scores_by_id
from tests.services import HOST, S3_SECRET, WebServer, files_in, run_to_end, s3_server

SECRET = "for-the-archive-alone"
PASSWORD = f"it's-{SECRET}"


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    return disturbances.shared_survey(tmp_path_factory)


@pytest.fixture(scope="module")
def listed(survey, tmp_path_factory):
    """A local search of the survey's own catalog."""
    out = tmp_path_factory.mktemp("listed") / "run"
    survey.search(out, catalog=survey.galaxies)
    return out


@pytest.fixture(scope="module")
def s3():
    with s3_server() as server:
        yield server


@pytest.fixture
def web(survey):
    with WebServer(files_in(survey.folder, password=PASSWORD)) as server:
        server.login = server.url.replace("://", f"://user:{PASSWORD}@")
        server.tiles = [f"{server.login}/tiles/tile{n}_r.fits?sig={PASSWORD}" for n in range(4)]
        yield server


def test_everything_on_s3_gives_the_local_catalog(s3, survey, listed):
    for path in [*survey.tiles.iterdir(), *survey.model.iterdir(), survey.galaxies]:
        s3.files.put_file(path, f"survey/in/{path.relative_to(survey.folder)}")
    places = {"inputs": "tiles", "model": "model", "catalog": "galaxies.csv"}
    urls = {option: f"s3://survey/in/{name}" for option, name in places.items()}
    run = survey.search("s3://survey/run", **urls)
    survey.assert_matches("s3://survey/run", listed)
    lensfinder.export(run, out="s3://survey/out/best.fits", cutouts="s3://survey/out/cutouts")
    assert len(s3.files.glob("survey/out/cutouts/*.fits")) == disturbances.TOP
    stored = s3.files.cat(s3.files.find("survey/run"))
    assert not [path for path, data in stored.items() if S3_SECRET.encode() in data]


def test_a_public_bucket_is_read_without_keys_while_the_run_is_private(s3, survey, listed):
    s3.files.call_s3("create_bucket", Bucket="public")
    for path in [*survey.tiles.iterdir(), survey.galaxies]:
        key = str(path.relative_to(survey.folder))
        s3.files.call_s3("put_object", Bucket="public", Key=key, Body=path.read_bytes())
    urls = {"inputs": "s3://public/tiles", "catalog": "s3://public/galaxies.csv"}
    survey.search("s3://survey/private", **urls)
    survey.assert_matches("s3://survey/private", listed)


def test_objects_on_s3_are_guarded_as_files_are(s3, survey):
    def export(name, **options):
        lensfinder.export("s3://survey/guarded/run", out=f"s3://survey/guarded/{name}", **options)

    s3.files.put_file(survey.tiles / "tile0_r.fits", "survey/guarded/tile0_r.fits")
    survey.search("s3://survey/guarded/run", inputs="s3://survey/guarded/tile0_r.fits")
    with pytest.raises(InputError, match="an input"):
        export("tile0_r.fits", overwrite=True)
    export("best.csv")
    export("best.csv", all=True)
    s3.files.pipe_file("survey/guarded/best.csv", b"typed")
    with pytest.raises(InputError, match="was edited"):
        export("best.csv")
    assert s3.files.cat_file("survey/guarded/best.csv") == b"typed"


def test_s3_going_away_blames_no_tile_and_loses_nothing(s3, survey):
    assert disturbances.s3_outage(survey, s3, "s3://survey/outage", after=65) > 0


def test_labelled_stamps_on_s3_are_read_back_and_no_connection_is_left_open(s3, survey, tmp_path):
    script = (
        "import lensfinder; out = 's3://survey/set'; lensfinder.simulate(out, count=20, bands='r');"
        f"print(len(lensfinder.score(out + '/stamps.zarr', model={str(survey.model)!r})))"
    )
    assert run_to_end("-c", script, log=tmp_path / "log") == 0
    assert (tmp_path / "log").read_text() == "20\n"


def test_a_missing_bucket_is_named(s3, survey):
    with pytest.raises(InputError, match="s3://no-such-bucket"):
        survey.search("s3://no-such-bucket/run")


def test_a_web_server_is_only_read_and_its_password_is_kept_nowhere(
    web, survey, listed, tmp_path, caplog
):
    caplog.set_level(logging.INFO)
    urls = {"catalog": f"{web.login}/galaxies.csv?sig={PASSWORD}"}
    run = survey.search(tmp_path / "run", inputs=web.tiles, keep="candidates", **urls)
    assert scores_by_id(run) == scores_by_id(listed)
    assert web.methods <= {"GET", "HEAD"}
    lensfinder.export(run, out=tmp_path / "best.ecsv")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]
    assert SECRET not in caplog.text


def test_a_models_password_may_be_in_its_url_or_in_netrc(web, survey, tmp_path, monkeypatch):
    survey.search(tmp_path / "run", model=f"{web.login}/model")
    assert SECRET not in (tmp_path / "run/run.json").read_text()
    (tmp_path / "netrc").write_text(f"machine {HOST} login user password {PASSWORD}")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    survey.search(tmp_path / "run", model=f"{web.url}/model")
    survey.assert_matches(tmp_path / "run")


def test_a_run_on_a_web_server_can_be_read_and_not_written(web, survey):
    url = f"{web.login}/{survey.reference.name}"
    survey.assert_matches(url)
    assert len(lensfinder.export(url)) == disturbances.TOP
    with pytest.raises(InputError, match="can only be read") as refusal:
        survey.search(url)
    assert SECRET not in str(refusal.value)
    assert web.methods <= {"GET", "HEAD"}


def test_a_password_that_breaks_its_url_is_refused_and_not_shown(web, survey, tmp_path):
    url = web.url.replace("://", f"://user:{SECRET}/x@")
    with pytest.raises(InputError, match="%2F") as refusal:
        survey.search(tmp_path / "run", inputs=f"{url}/tiles/tile0_r.fits")
    assert SECRET not in str(refusal.value)


def test_a_wrong_password_is_not_called_a_missing_file(web, survey, tmp_path):
    with pytest.raises(InputError, match="permission to read it was refused"):
        survey.search(tmp_path / "run", inputs=f"{web.url}/tiles/tile0_r.fits")


@pytest.mark.parametrize("busy", [False, True])
def test_a_web_server_going_away_blames_no_tile(web, survey, tmp_path, busy):
    web.go_away(after=6, method="GET", busy=busy)
    with pytest.raises(TransientError) as outage:
        survey.search(tmp_path / "run", inputs=web.tiles)
    assert SECRET not in str(outage.value)
    assert not lensfinder.Run.open(tmp_path / "run").failures()
