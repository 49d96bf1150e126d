"""Ways for a search to go wrong. Each raises unless a resume gives the undisturbed result."""

import json
import os
import shutil
import signal
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import lensfinder
from lensfinder.errors import TransientError
from lensfinder.io.files import Folder
from lensfinder.searching import BLOCK_PX
from tests.searching import scores_by_id, untrained_model, write_tiles, written_at
from tests.services import run_to_end

FAULTY = Path(__file__).parent / "faulty"
COLUMNS = ((0, 400), (280, 680), (560, 960), (840, 1240))
# With blocks this small, even this survey is more than one task.
SMALL_BLOCK_PX = 160
TOP = 10


@dataclass(frozen=True)
class Survey:
    """Four overlapping tiles, a model, and the run of a search that nothing disturbed."""

    folder: Path
    block_px: int

    @classmethod
    def kept_in(cls, folder, block_px=SMALL_BLOCK_PX):
        survey = cls(folder, block_px)
        if not folder.exists():
            folder.mkdir()
            galaxies = write_tiles(survey.tiles, columns=COLUMNS, width=1240, height=300)
            galaxies.write(survey.galaxies)
            untrained_model(survey.model)
        if not survey.reference.exists():
            survey.search(survey.reference)
        return survey

    tiles = property(lambda self: self.folder / "tiles")
    model = property(lambda self: self.folder / "model")
    galaxies = property(lambda self: self.folder / "galaxies.csv")
    reference = property(lambda self: self.folder / f"reference-{self.block_px}")

    def options(self, out, **changes):
        usual = {"inputs": str(self.tiles), "model": str(self.model), "block_px": self.block_px}
        return usual | {"out": str(out), "top": TOP} | changes

    def search(self, out, **changes):
        return lensfinder.search(**self.options(out, **changes))

    def command(self, out, **changes):
        options = self.options(out, **changes)
        words = ["-m", "lensfinder", "search", options.pop("inputs")]
        return words + [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]

    def assert_matches(self, out, reference=None):
        """The same catalog byte for byte, the same score for every object, and sound files."""
        reference = reference or self.reference
        catalog = Folder(out).read("candidates.csv")
        assert catalog == Folder(reference).read("candidates.csv"), "the catalogs differ"
        assert catalog.count(b"\n") > TOP, "the catalog is short"
        assert scores_by_id(out) == scores_by_id(reference), "the scores differ"
        totals = lensfinder.status(out, verify=True).meta
        assert totals == lensfinder.status(reference).meta | {"damaged": []}, totals
        assert Folder(out).exists("report.html"), "there is no report"

    def assert_resumes(self, out, *, spoilt=None):
        """Returns how many units were finished before. Only the unit `spoilt` may be redone."""
        units = [path.parent for path in out.glob("units/*/receipt.json") if path.parent != spoilt]
        before = _work_in(units)
        self.search(out)
        assert _work_in(units) == before, "finished work was redone"
        self.assert_matches(out)
        return len(units)


def shared_survey(tmp_path_factory, block_px=BLOCK_PX):
    """One for the whole test session."""
    return Survey.kept_in(tmp_path_factory.getbasetemp() / "shared-survey", block_px)


def _work_in(units):
    patterns = ("objects.parquet", "scores.parquet", "stamps.zarr/**/*")
    return [written_at(unit, pattern) for unit in units for pattern in patterns]


def fault_environment(out, kind, *, at=0, delay_s=0, poison=None):
    """The variables under which a search into `out` meets a fault of `faulty/sitecustomize.py`."""
    journal = out.with_suffix(".journal")
    journal.touch()
    fault = {"kind": kind, "at": at, "delay_s": delay_s, "poison": poison}
    places = {"run": f"{out}/", "journal": str(journal)}
    path = os.pathsep.join(filter(None, [str(FAULTY), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": path, "TEST_FAULT": json.dumps(fault | places)}


def _disturbed(survey, out, kind, *, exits, workers=2, **fault):
    """Run the command; return what it printed and the files that it wrote, in order."""
    log, environment = out.with_suffix(".log"), fault_environment(out, kind, **fault)
    # Under Dask's own rule, every restart would then be too slow, and not only an unlucky one.
    environment["DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT"] = "1ms"
    code = run_to_end(*survey.command(out, workers=workers), log=log, **environment)
    printed = log.read_text()
    assert code in exits, f"exit code {code}:\n{printed}"
    assert "Traceback" not in printed, printed
    return printed, out.with_suffix(".journal").read_text().splitlines()


def nothing(survey, out, *, workers=2):
    """Returns how many files a search writes, which is the range of every `at` below."""
    _, written = _disturbed(survey, out, "none", exits=[0], workers=workers)
    survey.assert_matches(out)
    return len(written)


def killed_worker(survey, out, *, at):
    printed, written = _disturbed(survey, out, "kill worker", at=at, exits=[0])
    assert "lost with its worker" in printed, "no worker died"
    scored = Counter(path for path in written if path.endswith("scores.parquet"))
    assert scored.total() <= len(scored) + 1, "finished work was redone"
    return survey.assert_resumes(out)


def killed_driver(survey, out, *, at, delay_s=0, workers=2):
    fault = {"at": at, "delay_s": delay_s, "workers": workers}
    _disturbed(survey, out, "kill driver", exits=[-signal.SIGKILL], **fault)
    assert list(out.glob("locks/*")), "the dead driver held no lock"
    return survey.assert_resumes(out)


def interrupted(survey, out, *, kind="interrupt", **fault):
    """Ctrl-C reaches the workers too; a batch system's SIGTERM may reach only the driver."""
    _disturbed(survey, out, kind, exits=[128 + signal.SIGINT], **fault)
    assert not list(out.glob("locks/*.json")), "the lock is still held"
    return survey.assert_resumes(out)


def full_disk(survey, out, **fault):
    printed, _ = _disturbed(survey, out, "full disk", exits=[1], **fault)
    assert "The disk is full" in printed, printed
    return survey.assert_resumes(out)


def crashing_tile(survey, out, *, poison, workers=2):
    """A worker dies whenever it opens a path with `poison` in it, which names the third tile."""
    _disturbed(survey, out, "poison", poison=poison, exits=[3], workers=workers)
    run = lensfinder.Run.open(out)
    assert run.status()["tiles"] == {"done": 3, "failed": 1, "pending": 0}, run.status()
    ((tile, cause),) = run.failures().items()
    assert tile.startswith("tile2"), tile
    assert "the worker died" in cause, cause
    assert len(run.candidates()) >= TOP, "the other tiles were not ranked"
    return survey.assert_resumes(out)


def _flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 4
    path.write_bytes(data)


DAMAGES = {
    "deleted": Path.unlink,
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "bit-flipped": _flip_a_bit,
}
STAMP_CHUNK, SCORE_FILE = "stamps.zarr/pixels/c.0.0.0.0", "scores.parquet"


def _spoil(out, name, damage):
    """Damage a file of the unit that has the most stamps, and return the unit."""
    chunk = max(sorted(out.glob(f"units/*/{STAMP_CHUNK}")), key=lambda path: path.stat().st_size)
    unit = Path(str(chunk).removesuffix(STAMP_CHUNK))
    DAMAGES[damage](unit / name)
    return unit


def damaged_file(survey, out, *, name, damage):
    shutil.copytree(survey.reference, out)
    unit = _spoil(out, name, damage)
    found = lensfinder.status(out, verify=True).meta["damaged"]
    assert [unit.name in line for line in found] == [True], f"--verify found {found}"
    return survey.assert_resumes(out, spoilt=unit)


def damaged_before_scoring(survey, out, *, damage):
    """Nobody runs --verify, so scoring itself must notice."""
    survey.search(out, until="stamps")
    _spoil(out, STAMP_CHUNK, damage)
    survey.search(out)
    survey.assert_matches(out)


def s3_outage(survey, s3, out, *, after, busy=False, **options):
    """The store that holds the run goes away after this many writes."""
    s3.go_away(after=after, method="PUT", busy=busy)
    try:
        survey.search(out, **options)
    except TransientError as error:
        message = str(error)
    else:
        message = "the search did not notice the outage"
    finally:
        s3.come_back()
    assert "run the same command again" in message, message
    assert not lensfinder.Run.open(out).failures(), "a tile was blamed for the outage"
    units = [path.rpartition("/")[0] for path in s3.files.glob(f"{out}/units/*/receipt.json")]
    before = [s3.files.modified(f"{unit}/{SCORE_FILE}") for unit in units]
    survey.search(out)
    after = [s3.files.modified(f"{unit}/{SCORE_FILE}") for unit in units]
    assert after == before, "finished work was redone"
    survey.assert_matches(out)
    return len(units)
