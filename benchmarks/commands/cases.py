"""What is timed. Each case takes the scratch folder and a size, and gives a `Call`."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from benchmarks import mocks
from benchmarks.processes import command_line, timed

TILES, BANDS = 2, "gri"


@dataclass(frozen=True)
class Call:
    command: str
    what: str
    arguments: list = field(default_factory=list)
    options: dict = field(default_factory=dict)


def _tiles(scratch, size):
    return mocks.copies(scratch, TILES * size, BANDS)


@mocks.kept
def _searched(folder, size):
    timed(command_line("search", _tiles(folder.parents[1], size), out=folder / "run"))


@mocks.kept
def _labelled(folder, count):
    timed(command_line("simulate", out=folder, count=count, instrument="space"))


def _on_run(name, what="", **options):
    def case(scratch, size):
        sized = {k: v(scratch, size) if callable(v) else v for k, v in options.items()}
        run = _searched(scratch, size) / "run"
        return Call(name, f"a run of {TILES * size} tiles{what.format(**sized)}", [run], sized)

    return case


def _on_stamps(name, out):
    def case(scratch, size):
        stamps = _labelled(scratch, 500 * size) / "stamps.zarr"
        return Call(name, f"{500 * size:,} stamps", [stamps], {"out": scratch / out})

    return case


def _made(name, what, **per_size):
    """A command that needs no input. An option given as a list of one grows with the size."""

    def case(scratch, size):
        options = {k: v[0] * size if isinstance(v, list) else v for k, v in per_size.items()}
        return Call(name, what.format(**options), [], options | {"out": scratch / "out"})

    return case


def _search(scratch, what, inputs, **options):
    return Call("search", what, [inputs], {"out": scratch / "out"} | options)


def _grades(scratch, size):
    ids = (_searched(scratch, size) / "run/candidates.csv").read_text().splitlines()[1:]
    path = scratch / "grades.csv"
    path.write_text("id,grade\n" + "".join(f"{line.partition(',')[0]},C\n" for line in ids))
    return path


def _sparse(scratch, size):
    tiles, places = _tiles(scratch, size), np.random.default_rng(0).uniform(0, 2000, (2, 5))
    sky = [WCS(fits.getheader(f)).pixel_to_world_values(*places) for f in tiles.glob("*0_r.fits")]
    path = scratch / "sparse.csv"
    np.savetxt(path, np.hstack(sky).T, "%.7f", ",", header="ra,dec", comments="")
    return _search(scratch, f"{5 * len(sky)} objects, {TILES * size} tiles", tiles, catalog=path)


def _long_catalog(scratch, size):
    mock, path = mocks.survey(scratch, "space", 10, mocks.PATCH_PX), scratch / "long.parquet"
    rows = mocks.saved(mocks.catalog(mock, 30_000 * size).select(["id", "ra", "dec"]), path)
    what = f"{30_000 * size:,} objects, --keep candidates"
    return _search(scratch, what, mock / "tiles", catalog=rows, keep="candidates")


def _in_form(form):
    return lambda scratch, size: _search(
        scratch, f"{TILES * size} tiles", mocks.copies(scratch, TILES * size, BANDS, 2400, form)
    )


def _huge(scratch, size):
    side = round(19_200 * (size / 10) ** 0.5)
    return _search(scratch, f"{side:,} px a side", mocks.huge_tile(scratch, side, "r"))


@contextmanager
def _on_s3(scratch, size):
    """The server is moto, in this process, and takes its share of the cores."""
    from tests.services import s3_server

    with s3_server() as server:
        for file in mocks.copies(scratch, TILES * size, "r").glob("*.fits"):
            server.files.put_file(str(file), f"survey/tiles/{file.name}")
        options = {"out": "s3://survey/run", "keep": "candidates"}
        yield Call("search", f"{TILES * size} tiles in r", ["s3://survey/tiles"], options)


def _fit(scratch, size):
    """On a copy, because a run keeps its fits."""
    shutil.rmtree(run := scratch / "to-fit", ignore_errors=True)
    shutil.copytree(_searched(scratch, 1) / "run", run)
    return Call("fit", f"{2 * size} candidates", [run], {"top": 2 * size})


def _out(name):
    return lambda scratch, size: scratch / name


COMMANDS = {
    "demo": _made("demo", "{tiles} tiles", tiles=[1]),
    "inspect": lambda s, size: Call("inspect", f"{TILES * size} tiles", [_tiles(s, size)]),
    "search": lambda s, size: _search(s, f"{TILES * size} tiles in g, r, i", _tiles(s, size)),
    "score": _on_stamps("score", "out/scores.csv"),
    "status": _on_run("status", ", verified", verify=True),
    "rank": _on_run("rank", fpr=0.005),
    "export": _on_run("export", ", all rows", all=True, out=_out("out/all.parquet")),
    "cutouts": _on_run("export", ", with cutouts", cutouts=_out("out/c"), out=_out("out/c.csv")),
    "modelling": _on_run(
        "export", ", with PSFs", cutouts=_out("out/c"), cutout_size=10, out=_out("out/c.csv")
    ),
    "fit": _fit,
    "report": _on_run("report"),
    "completeness": _on_run("completeness", ", {count} lenses", count=lambda _, size: 100 * size),
    "grade": _on_run("grade", ", imported", import_=_grades, grader="benchmark"),
    "models": lambda scratch, size: Call("models", "those shipped") if size == 1 else None,
    "simulate": _made("simulate", "{count:,} stamps", count=[300]),
    "evaluate": _on_stamps("evaluate", "out"),
    "train": _made(
        "train", "{stamps:,} stamps, {steps} steps", instrument="space", radii="without",
        members=1, shared_rounds=0, member_rounds=1, stamps=[200], steps=[10], held_out=[100],
    ),
    "adapt": _on_run(
        "adapt", ", {examples:,} examples", out=_out("out"),
        examples=lambda _, size: 100 * size, steps=lambda _, size: 4 * size,
    ),
    "reproduce": _made(
        "reproduce", "{count:,} stamps", count=[200], only="ours", recipe="fast", members=1,
        epochs=1,
    ),
}  # fmt: skip
SURVEYS = {
    "tiny-files": lambda s, size: _search(
        s, f"{100 * size:,} files of 200 px", mocks.copies(s, 100 * size, "r", 200)
    ),
    "huge-tile": _huge,
    "compressed": _in_form("compressed"),
    "resampled": _in_form("resampled"),
    "s3": _on_s3,
    "sparse": _sparse,
    "long-catalog": _long_catalog,
}
