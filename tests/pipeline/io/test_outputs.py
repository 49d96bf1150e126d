"""No command replaces an input, nor without --overwrite a file that is not its own and unedited."""

import json
import os
import shutil

import numpy as np
import pytest
from astropy.io import fits

import lensfinder
from lensfinder.errors import InputError
from lensfinder.io.outputs import RECORDS, Outputs
from tests.searching import untrained_model, write_tiles

SURVEY = {"kind": "survey", "bands": "r", "tiles": 1, "tile_px": 260}
# How each writer is called, and one file that it writes.
WRITERS = {
    "export": (lambda **o: lensfinder.export("run", out="out/c.csv", **o), "out/c.csv"),
    "cutouts": (lambda **o: lensfinder.export("run", cutouts="out", **o), "out/tile0_r.png"),
    "score": (lambda **o: score("out/s.fits", **o), "out/s.fits"),
    "evaluate": (
        lambda **o: lensfinder.evaluate("cutouts", "out", model="model", **o),
        "out/metrics.csv",
    ),
    "inspect": (lambda **o: lensfinder.inspect("tiles", write="out/s.toml", **o), "out/s.toml"),
    "survey": (lambda **o: lensfinder.simulate("out", **SURVEY, **o), "out/truth.csv"),
    "stamps": (
        lambda **o: lensfinder.simulate("out", count=2, bands="r", **o),
        "out/stamps.zarr/zarr.json",
    ),
    "search": (lambda **o: search(**o), "run/candidates.csv"),
    "rank": (lambda **o: lensfinder.rank("run", top=2, **o), "run/candidates.csv"),
    "report": (lambda **o: lensfinder.report("run", gallery=0, **o), "run/report.html"),
}


def search(out="run", **options):
    usual = {"model": "model", "catalog": ["a.csv", "b.csv"], "top": 2}
    return lensfinder.search("tiles", out, **usual | options)


def score(out, **options):
    return lensfinder.score("cutouts", out, model="model", **options)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Two catalogs, of which the first names its object as the tile is named."""
    folder = tmp_path_factory.mktemp("outputs")
    galaxies = write_tiles(folder / "tiles", columns=[(0, 260)], width=260, height=160)
    (folder / "tiles/broken_r.fits").write_text("not an image")
    for name, id, row in (("a", "tile0_r", galaxies[6]), ("b", "other", galaxies[8])):
        (folder / f"{name}.csv").write_text(f"id,ra,dec\n{id},{row['ra']},{row['dec']}\n")
    untrained_model(folder / "model")
    (folder / "cutouts").mkdir()
    for index in range(4):
        pixels = np.random.default_rng(index).normal(size=(101, 101)).astype(np.float32)
        header = fits.getheader(folder / "tiles/tile0_r.fits")
        fits.writeto(folder / f"cutouts/c{index}.fits", pixels, header)
    labels = "".join(f"c{index}.fits,{index % 2}\n" for index in range(4))
    (folder / "cutouts/labels.csv").write_text("file,is_lens\n" + labels)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        search()
    shutil.copytree(folder, kept := tmp_path_factory.mktemp("kept") / "project")
    return folder, kept


@pytest.fixture
def project(original, monkeypatch):
    """Restored in place, because a run knows its inputs by their paths."""
    folder, kept = original
    shutil.rmtree(folder)
    shutil.copytree(kept, folder)
    monkeypatch.chdir(folder)
    return folder


def assert_refused(project, call, match):
    before = files(project)
    with pytest.raises(InputError, match=match):
        call()
    assert files(project) == before


@pytest.mark.parametrize("writer", WRITERS)
def test_a_writer_replaces_its_own_file_until_somebody_edits_it(project, writer):
    write, name = WRITERS[writer]
    write()
    write()
    with (project / name).open("ab") as file:
        file.write(b"my grade: A\n")
    assert_refused(project, write, "was edited.*--overwrite")
    write(overwrite=True)
    assert b"my grade" not in (project / name).read_bytes()


@pytest.mark.parametrize("writer", [key for key, w in WRITERS.items() if w[1].startswith("out")])
def test_a_file_of_the_users_is_not_replaced(project, writer):
    write, name = WRITERS[writer]
    (project / name).parent.mkdir(parents=True)
    (project / name).write_text("mine")
    assert_refused(project, write, "no record.*--overwrite")


@pytest.mark.parametrize(
    "out",
    [
        *("a.csv", "b.csv", "tiles/broken_r.fits", "run/ranking/candidates.parquet"),
        *("folder-link/tile0_r.fits", "link.fits", "hard.fits", "absent/../tiles/tile0_r.fits"),
        "file://{project}/tiles//tile0_r.fits",
    ],
)
def test_export_never_replaces_an_input_however_it_is_spelt(project, out):
    (project / "folder-link").symlink_to("tiles")
    (project / "link.fits").symlink_to("tiles/tile0_r.fits")
    (project / "hard.fits").hardlink_to("tiles/tile0_r.fits")
    out = out.format(project=project)
    assert_refused(project, lambda: lensfinder.export("run", out=out, overwrite=True), "an input")


@pytest.mark.parametrize(
    "call",
    [
        lambda: lensfinder.export("run", out="new.csv", cutouts="tiles", overwrite=True),
        lambda: lensfinder.export("run", cutouts="tiles", all=True, overwrite=True),
        lambda: score("tiles/../cutouts/c3.fits", overwrite=True),
        lambda: lensfinder.rank("run", known="run/candidates.csv", overwrite=True),
        lambda: search(catalog="run/candidates.csv", overwrite=True),
        lambda: search(".", overwrite=True),
    ],
)
def test_nor_does_any_other_writer(project, call):
    assert_refused(project, call, "an input")


def test_the_file_of_another_command_or_run_is_not_replaced(project):
    lensfinder.export("run", out="c.csv")
    shutil.copytree("run", "second")
    for call in (lambda: score("run/candidates.csv"), lambda: score("c.csv")):
        assert_refused(project, call, "another command")
    assert_refused(project, lambda: lensfinder.export("second", out="c.csv"), "another run")


def test_a_moved_project_still_owns_its_files(project, tmp_path):
    lensfinder.export("run", out="c.csv")
    shutil.copytree(project, tmp_path / "moved")
    lensfinder.export(tmp_path / "moved/run", out=tmp_path / "moved/c.csv", all=True)
    assert "merged_into" in (tmp_path / "moved/c.csv").read_text()


@pytest.mark.parametrize("out", ["a.csv/s.csv", "folder.csv"])
def test_a_place_that_cannot_be_written_is_refused_before_the_work(project, monkeypatch, out):
    (project / "folder.csv").mkdir()
    monkeypatch.setattr("lensfinder_core.committee.Committee.score", lambda *_: 1 / 0)
    assert_refused(project, lambda: score(out, overwrite=True), "a file|a folder")


def test_a_run_without_records_is_ranked_again_unless_its_catalog_was_edited(project):
    shutil.rmtree(project / "run" / RECORDS)
    shutil.copytree("run", "edited")
    assert len(lensfinder.rank("run", top=1)) == 1
    (project / "edited/candidates.csv").write_text("id,grade\nother,A\n")
    with pytest.raises(InputError, match="was edited"):
        lensfinder.rank("edited", top=1)


def test_an_edit_made_while_the_work_goes_on_is_kept(tmp_path):
    outputs = Outputs.into(tmp_path, "test")
    outputs.write("c.csv", "first")
    with pytest.raises(InputError, match="was edited"), outputs.open("c.csv"):
        (tmp_path / "c.csv").write_text("typed")
    assert (tmp_path / "c.csv").read_text() == "typed"


def test_a_write_that_is_killed_after_its_record_blocks_no_rerun(tmp_path, monkeypatch):
    def killed_at_the_file(self, target):
        return 1 / 0 if target.name == "c.csv" else os.replace(self, target)

    outputs = Outputs.into(tmp_path, "test")
    outputs.write("c.csv", "first")
    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.replace", killed_at_the_file)
        with pytest.raises(ZeroDivisionError):
            outputs.write("c.csv", "second")
    outputs.write("c.csv", "third")
    assert (tmp_path / "c.csv").read_text() == "third"


def test_a_claimed_folder_resumes_with_the_same_settings_alone(tmp_path):
    def claim(settings, inputs=(), **options):
        outputs = Outputs.into(tmp_path, "test", **options)
        outputs.claim("job.json", json.dumps(settings), ["work/"], inputs)

    claim(1)
    (tmp_path / "work").mkdir()
    for name in ("work/step", "notes.txt"):
        (tmp_path / name).touch()
    claim(1, overwrite=True)
    assert_refused(tmp_path, lambda: claim(2), "other options")
    assert_refused(tmp_path, lambda: claim(2, [tmp_path / "work/step"], overwrite=True), "input")
    assert (tmp_path / "work/step").exists()
    claim(2, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job.json", "notes.txt"]
