"""A sample for people who cannot reach the grading page: a table, or the page in one file."""

import logging
from importlib.resources import files
from typing import Any

import jinja2
import pyarrow as pa

from lensfinder.errors import redact
from lensfinder.grading.decks import Deck
from lensfinder.grading.session import MOSAIC, Session
from lensfinder.io.files import Location, fingerprint
from lensfinder.io.outputs import Outputs
from lensfinder.reports.page import data_url, sha256
from lensfinder.reports.pictures import to_png
from lensfinder.reports.views import COLOUR
from lensfinder.storage.formats import check_extension, write_table
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.run_outputs import RUN_NAMES, run_inputs

OFFLINE_STRETCHES = ("asinh",)
VIEWS_AT_ONCE = 256

log = logging.getLogger(__name__)


def sheet_file(run: RunFolder, sheet: Location, overwrite: bool) -> tuple[Outputs, str]:
    """Checked, so that a sheet with grades typed into it is never replaced."""
    if not _is_page(sheet):
        check_extension(sheet)
    outputs, name = Outputs.beside(sheet, "grade", overwrite=overwrite)
    outputs.check([name], [*(f"{run.folder.url}/{own}" for own in RUN_NAMES), *run_inputs(run)])
    return outputs, name


def write_sheet(session: Session, outputs: Outputs, name: str) -> None:
    if _is_page(name):
        outputs.write(name, grading_page(_offline(session)))
    else:
        if session.deck.drawn and session.deck.drawn.planted:
            log.warning("A table cannot hold the planted lenses. A sheet that ends in .html can.")
        write_table(outputs, name, [_table(session.deck)], {"CREATOR": "lensfinder"})


def _is_page(sheet: Location) -> bool:
    return redact(sheet).lower().endswith((".html", ".htm"))


def _table(deck: Deck) -> pa.Table:
    """Planted lenses are not on the sky, and a repeated position would be noticed."""
    rows = deck.drawn.rows if deck.drawn else deck.selection.rows
    table = rows.select(["id", "ra", "dec"]).take([c.index for c in deck.cards if not c.check])
    for name in ("grade", "tags", "comment"):
        table = table.append_column(name, pa.repeat("", len(table)))
    return table


def _offline(session: Session) -> dict[str, Any]:
    deck, cards = session.deck, []
    for start in range(0, deck.total, VIEWS_AT_ONCE):
        for index, view in enumerate(deck.views(deck.cards[start : start + VIEWS_AT_ONCE]), start):
            pictures = [data_url(to_png(view.picture(subtract=less))) for less in (False, True)]
            cards.append(session.shown(index, view) | {"bands": [COLOUR], "pictures": pictures})
    # The run's folder is nobody else's business.
    outline = session.outline() | {"stretches": OFFLINE_STRETCHES, "steps": {}}
    name = fingerprint([card.key for card in deck.cards])
    return {"name": name, "outline": outline, "cards": cards, "mosaic": MOSAIC}


def grading_page(offline: dict[str, Any] | None = None) -> str:
    """The page for the server to serve or, given all its data, one that needs no server."""
    static = files("lensfinder.grading") / "static"
    parts = ("offline.js" if offline else "online.js", "page.js", "mosaic.js", "keys.js")
    script = "\n".join((static / part).read_text("utf-8") for part in parts)
    styles = (static / "page.css", files("lensfinder.reports") / "templates" / "overlay.css")
    page = jinja2.Template((static / "index.html").read_text("utf-8"), autoescape=True)
    style = "".join(part.read_text("utf-8") for part in styles)
    return str(page.render(script=script, digest=sha256(script), style=style, offline=offline))
