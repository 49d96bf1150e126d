"""What the grading page shows and saves, apart from how it is served."""

import functools
import shlex
import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lensfinder.errors import InputError, LensfinderError, redact_text
from lensfinder.grading.decks import Card, Deck, cards_of
from lensfinder.reports.overlays import overlay
from lensfinder.reports.pictures import STRETCHES, to_png
from lensfinder.reports.views import View
from lensfinder.selection.features import best_systems, features_of
from lensfinder.storage.campaigns import Drawn
from lensfinder.storage.crossmatch import Place
from lensfinder.storage.grades import TAGS, Grade, GradeLog, record_grades, usual_spelling
from lensfinder.storage.rankings import read_selection
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import Match, Verdicts, match_grades
from lensfinder_core import STAMP_PX
from lensfinder_core.purity.learning import most_like

ZOOMS = (1, 2)
MOSAIC = 24


class Session:
    """The candidates of one ranking, or a campaign. A grader is shown no one else's grades."""

    def __init__(self, run: RunFolder, grader: str, drawn: Drawn | None = None) -> None:
        self.run, self._grader = run, grader
        self.deck = Deck(run, read_selection(run), drawn)
        self._by_key = {card.key: index for index, card in enumerate(self.deck.cards)}
        self._by_id = {card.id: index for index, card in enumerate(self.deck.cards)}
        self._log, self._lock = GradeLog(run), threading.RLock()
        self._matches: dict[tuple[str, Place | None], Match | None] = {}
        self._own(grader)
        self._view = functools.lru_cache(128)(lambda i: self.deck.views([self.deck.card(i)])[0])

    def progress(self, grader: str, *, start: int = 0) -> dict[str, Any]:
        """How far `grader` has come, and their next ungraded cards from `start` on."""
        with self._lock:
            graders = list(dict.fromkeys(act.grader for act in self._log.standing()))
        grader = usual_spelling(grader.strip() or self._grader, graders)
        total, done = self.deck.total, set(self._own(grader).values())
        onward = ((start + step) % total for step in range(total))
        waiting = list(islice((i for i in onward if i not in done), MOSAIC))
        return self.outline() | {
            "grader": grader,
            "graders": sorted(graders),
            "graded": sum(index < total for index in done),
            "index": waiting[0] if waiting else min(start, total - 1),
            "waiting": [self._reference(index) for index in waiting],
        }

    def outline(self) -> dict[str, Any]:
        """What is the same for every grader."""
        folder = shlex.quote(str(self.run.folder))
        steps = {f"lensfinder rank {folder}": "applies the grades, and updates the report."}
        if self.deck.drawn:
            steps[f"lensfinder grade {folder} --sample 0"] = "shows the candidates, best first."
        else:
            steps[f"lensfinder rank {folder} --learn"] = "also brings up objects like your lenses."
            steps[f"lensfinder grade {folder} --sample 200"] = "measures the lenses further down."
        fixed = {"total": self.deck.total, "blind": bool(self.deck.drawn), "steps": steps}
        return fixed | {"stretches": STRETCHES, "tags": TAGS}

    def grade(self, grader: str, answers: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """Save the answers to one screen together. Each has the `id` and `place` that it showed."""
        grades, now = {}, datetime.now(UTC)
        for answer in answers:
            if answer["id"] not in self._by_key or answer["grade"] is None:
                raise InputError("Expected the id of a candidate and a grade of A, B, C or N.")
            card = self.deck.card(index := self._by_key[answer["id"]])
            if answer.get("place") and Place(**answer["place"]) != card.place:
                raise InputError("The run was searched again since this page came up. Reload it.")
            given = {key: answer[key] for key in answer.keys() & {"grade", "tags", "comment"}}
            grades[index] = card.graded(grader=grader, time=now, **given)
        start = max(grades) + 1
        with self._lock:
            record_grades(self.run.folder, [*grades.values()])
            for index, act in grades.items():
                score = self.deck.card(index).row.get("score", 0.0)
                self._matches[act.id, act.place] = Match(act.id, score)
            return self.progress(grader, start=start if start <= self.deck.total else 0)

    def undo(self, grader: str) -> dict[str, Any]:
        """Take back the grader's latest grade, or all those of a mosaic, and go there."""
        with self._lock:
            if not (own := self._own(grader)):
                raise InputError("There is no grade to undo.")
            last = [act for act in own if act.time == next(reversed(own)).time]
            blank = {"grade": None, "number": None, "time": datetime.now(UTC)}
            record_grades(self.run.folder, [act.model_copy(update=blank) for act in last])
            index = own[last[0]]
            return (
                self.progress(grader, start=index) | self._reference(index) | {"undone": len(last)}
            )

    def candidate(self, index: int, grader: str) -> dict[str, Any]:
        own = [act for act, where in self._own(grader).items() if where == index]
        answer = own[-1].model_dump(include={"grade", "tags", "comment"}) if own else {}
        told = self.deck.described(index)
        try:
            return self.shown(index, self._view(index)) | answer
        except (LensfinderError, OSError) as error:
            blank = {"bands": [], "overlays": [""] * len(ZOOMS)}
            return told | blank | {"no_picture": redact_text(str(error))}

    def shown(self, index: int, view: View) -> dict[str, Any]:
        told = self.deck.described(index)
        width_arcsec = STAMP_PX * self.run.record.model.manifest.pixel_scale_arcsec
        overlays = [overlay(width_arcsec / x, view.wcs, told["theta_e_arcsec"]) for x in ZOOMS]
        return told | {"bands": view.names(), "overlays": overlays}

    def picture(self, key: str, *, band: str, stretch: str, subtract: bool) -> bytes:
        if stretch not in STRETCHES:
            raise InputError(f"Expected a stretch among {', '.join(STRETCHES)}.")
        return to_png(
            self._view(self._by_key[key]).picture(band, stretch=stretch, subtract=subtract)
        )

    def similar(self, key: str, grader: str) -> list[dict[str, Any]]:
        """The best objects that look most like a candidate, and that `grader` has yet to grade."""
        if self.deck.drawn:
            raise InputError("A campaign shows only its own sample.")
        with self._lock:
            cards, features = self._pool
            if key not in (ids := [card.id for card in cards]):
                raise InputError(f"Only the best {len(ids):,} objects can be compared.")
            for card in (card for card in cards if card.id not in self._by_id):
                self._by_id[card.id] = self._by_key[card.key] = len(self.deck.cards)
                self.deck.cards.append(card)
        done = {*self._own(grader).values(), self._by_id[key]}
        alike = (self._by_id[ids[index]] for index in most_like(features, ids.index(key)))
        return [self._reference(i) for i in islice((i for i in alike if i not in done), MOSAIC)]

    @functools.cached_property
    def _pool(self) -> tuple[list[Card], NDArray[np.float32]]:
        rows = best_systems(self.run, ranking := self.deck.selection.ranking)
        return cards_of(rows), features_of(self.run, ranking, rows)

    def _reference(self, index: int) -> dict[str, Any]:
        card = self.deck.card(index)
        place = None if self.deck.drawn else dict(card.place)
        return {"index": index, "id": card.key, "place": place}

    def _own(self, grader: str) -> dict[Grade, int]:
        """The grader's grades that count, oldest first, and the index of each one's card."""
        with self._lock:
            acts = [act for act in self._log.standing() if act.grader == grader]
            if new := [act for act in acts if (act.id, act.place) not in self._matches]:
                keys = [(act.id, act.place) for act in new]
                self._matches.update(zip(keys, match_grades(self.run, new), strict=True))
            verdicts = Verdicts.of(acts, [self._matches[act.id, act.place] for act in acts])
        graded = verdicts.with_systems(self.deck.selection.pieces).by_object | verdicts.checks
        where = {by[grader]: self._by_id[key] for key, by in graded.items() if key in self._by_id}
        return {act: where[act] for act in acts if act in where}
