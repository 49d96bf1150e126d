"""What the grading page shows and saves, apart from how it is served."""

import functools
import math
import threading
from typing import Any

import pyarrow as pa

from lensfinder.errors import InputError, LensfinderError, redact_text
from lensfinder.flags import MEANINGS
from lensfinder.reports.pictures import STRETCHES, to_png
from lensfinder.reports.views import View, read_views
from lensfinder.storage.catalogs import iau_names
from lensfinder.storage.crossmatch import Place
from lensfinder.storage.grades import Grade, GradeLog, record_grades
from lensfinder.storage.rankings import read_selection
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import Match, Verdicts, match_grades
from lensfinder_core import STAMP_PX


class Session:
    """The candidates of one ranking. A grader is shown no one else's grades."""

    def __init__(self, run: RunFolder, grader: str) -> None:
        self._run, self._grader = run, grader
        selection = read_selection(run)
        self._rows, self._pieces = selection.rows, selection.pieces
        if not len(self._rows):
            raise InputError(
                f"{run.folder} has no candidates to grade. Try `lensfinder rank --top N`."
            )
        ids = self._rows["id"].cast(pa.string()).to_pylist()
        self._index = {identifier: index for index, identifier in enumerate(ids)}
        self._log, self._lock = GradeLog(run), threading.RLock()
        self._matches: dict[tuple[str, Place | None], Match | None] = {}
        self._own(grader)
        self._stamp = functools.lru_cache(64)(self._read_stamp)

    def progress(self, grader: str, *, start: int = 0) -> dict[str, Any]:
        """How far `grader` has come, and their first ungraded candidate from `start` on."""
        grader, total = grader.strip() or self._grader, len(self._rows)
        done = set(self._own(grader).values())
        onward = ((start + step) % total for step in range(total))
        index = next((i for i in onward if i not in done), min(start, total - 1))
        counts = {"index": index, "graded": len(done), "total": total}
        return {"grader": grader, "stretches": STRETCHES} | counts

    def grade(self, grade: Grade) -> dict[str, Any]:
        if grade.id not in self._index or grade.grade is None:
            raise InputError("Expected the id of a candidate and a grade of A, B, C or N.")
        index = self._index[grade.id]
        row = self._row(index).to_pylist()[0]
        if grade.place not in (None, place := Place.of(row)):
            raise InputError("The run has been searched again since this page came up. Reload it.")
        with self._lock:
            record_grades(self._run.folder, [grade.model_copy(update={"place": place})])
            self._matches[grade.id, place] = Match(grade.id, row["score"])
            return self.progress(grade.grader, start=index + 1)

    def undo(self, grader: str) -> dict[str, Any]:
        """Take back the grader's latest grade, and go to that candidate."""
        with self._lock:
            if not (own := self._own(grader)):
                raise InputError("There is no grade to undo.")
            last, index = own.popitem()
            undoing = Grade(id=last.id, place=last.place, grader=grader, grade=None)
            record_grades(self._run.folder, [undoing])
            return self.progress(grader) | {"index": index}

    def candidate(self, index: int, grader: str) -> dict[str, Any]:
        row, manifest = self._row(index).to_pylist()[0], self._run.record.model.manifest
        # A browser's numbers cannot hold a 64-bit id.
        identifier, radius = str(row["id"]), row["theta_e_arcsec"]
        radius = None if radius is None or math.isnan(radius) else radius
        bands, no_picture = [], None
        try:
            bands = self._stamp(index).names()
        except (LensfinderError, OSError) as error:
            no_picture = redact_text(str(error))
        own = [act.grade for act, where in self._own(grader).items() if where == index]
        return {
            "index": index,
            "id": identifier,
            "place": dict(Place.of(row)),
            "rank": row["rank"],
            "facts": self._facts(index, row, radius),
            "members": row["members"] or [],
            "theta_e_arcsec": radius,
            "width_arcsec": STAMP_PX * manifest.pixel_scale_arcsec,
            "bands": bands,
            "no_picture": no_picture,
            "grade": own[-1] if own else None,
        }

    def picture(self, index: int, *, band: str, stretch: str, subtract: bool) -> bytes:
        if stretch not in STRETCHES:
            raise InputError(f"Expected a stretch among {', '.join(STRETCHES)}.")
        return to_png(self._stamp(index).picture(band, stretch=stretch, subtract=subtract))

    def _facts(self, index: int, row: dict[str, Any], radius: float | None) -> dict[str, str]:
        position = (self._row(index)[axis].to_numpy() for axis in ("ra", "dec"))
        facts = {
            "name": iau_names(*position)[0].as_py(),
            "id": str(row["id"]),
            "tile": row["tile"],
            "score": f"{row['score']:.2f} ± {row['score_spread']:.2f}",
            "fpr": f"{row['fpr']:.2g} ({row['null']})",
            "radius": radius and f"{radius:.2f} ± {row['theta_e_err_arcsec']:.2f} arcsec",
            "known": row["known"],
            "flags": "; ".join(text for flag, text in MEANINGS.items() if row["flags"] & flag),
        }
        return {key: value for key, value in facts.items() if value}

    def _row(self, index: int) -> pa.Table:
        if not 0 <= index < len(self._rows):
            raise InputError(f"There is no candidate number {index}.")
        return self._rows.slice(index, 1)

    def _read_stamp(self, index: int) -> View:
        row = self._row(index)
        unit, number = self._run.unit(row["unit"][0].as_py()), row["row"][0].as_py()
        stored = unit.read_table(unit.required_receipt(), "objects", ["x", "y"]).slice(number, 1)
        if stored.to_pylist() != row.select(["x", "y"]).to_pylist():
            raise InputError("The run has been searched again. Start `lensfinder grade` again.")
        return read_views(self._run, row, every_band=True)[0]

    def _own(self, grader: str) -> dict[Grade, int]:
        """The grader's grades that count, oldest first, and the index of each one's candidate."""
        with self._lock:
            acts = [act for act in self._log.standing() if act.grader == grader]
            if new := [act for act in acts if (act.id, act.place) not in self._matches]:
                keys = [(act.id, act.place) for act in new]
                self._matches.update(zip(keys, match_grades(self._run, new), strict=True))
            verdicts = Verdicts.of(acts, [self._matches[act.id, act.place] for act in acts])
        graded = verdicts.with_systems(self._pieces).by_object
        where = {by[grader]: self._index[key] for key, by in graded.items() if key in self._index}
        return {act: where[act] for act in acts if act in where}
