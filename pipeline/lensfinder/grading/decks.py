"""What is put before a grader: the candidates, best first, or a campaign, blind."""

import math
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lensfinder.errors import InputError
from lensfinder.flags import MEANINGS
from lensfinder.reports.model_files import fit_summary
from lensfinder.reports.page import data_url
from lensfinder.reports.views import Unscored, View, read_views, view_of
from lensfinder.storage.campaigns import Drawn
from lensfinder.storage.catalogs import iau_names
from lensfinder.storage.crossmatch import Place
from lensfinder.storage.grades import Grade
from lensfinder.storage.kept_columns import kept_facts
from lensfinder.storage.mass_models import MassModels
from lensfinder.storage.rankings import Selection
from lensfinder.storage.run_folder import RunFolder


@dataclass(frozen=True)
class Card:
    """One showing. The page knows it by `key`, and its grade is stored under `id`."""

    key: str
    id: str
    rows: pa.Table | None
    index: int
    """In `rows`, or without any among the planted lenses."""
    check: bool = False
    tile: str | None = None

    @property
    def row(self) -> dict[str, Any]:
        return self.rows.slice(self.index, 1).to_pylist()[0] if self.rows else {}

    @property
    def place(self) -> Place:
        return Place() if self.check else Place.of(self.row)

    def graded(self, **answer: Any) -> Grade:
        return Grade(id=self.id, place=self.place, check=self.check, **answer)


def cards_of(rows: pa.Table) -> list[Card]:
    ids = rows["id"].cast(pa.string()).to_pylist()
    return [Card(key, key, rows, index) for index, key in enumerate(ids)]


def campaign_cards(drawn: Drawn) -> list[Card]:
    return [
        Card(item.key, item.id, drawn.rows, item.index)
        if item.kind == "object" and item.id
        else Card(item.key, item.key, drawn.rows if item.id else None, item.index, True, item.tile)
        for item in drawn.campaign.items
    ]


class Deck:
    """`cards` may grow beyond the `total` that are to be graded, by objects like them."""

    def __init__(self, run: RunFolder, selection: Selection, drawn: Drawn | None = None) -> None:
        self.run, self.selection, self.drawn = run, selection, drawn
        self.cards = campaign_cards(drawn) if drawn else cards_of(selection.rows)
        self._models = MassModels(run)
        self.total = len(self.cards)
        if not self.total:
            raise InputError(
                f"{run.folder} has no candidates to grade. Try `lensfinder rank --top N`."
            )

    def card(self, index: int) -> Card:
        if not 0 <= index < len(self.cards):
            raise InputError(f"There is no candidate number {index}.")
        return self.cards[index]

    def views(self, cards: list[Card]) -> list[View]:
        """Planted lenses have only the scored bands, so beside them no object shows more."""
        planted = self.drawn and self.drawn.planted
        real = [card.rows.slice(card.index, 1) for card in cards if card.rows]
        rows = [row.select(["unit", "row", "x", "y"]) for row in real]
        for row in rows:
            self._require_unmoved(row)
        unscored: Unscored = "none" if planted else "all"
        found = iter(read_views(self.run, pa.concat_tables(rows), unscored) if rows else ())
        tiles = {tile.name: tile for tile in self.run.tile_records()} if planted else {}
        return [
            view_of(self.run, tiles.get(card.tile or ""), planted[card.index])
            if planted and not card.rows
            else next(found)
            for card in cards
        ]

    def _require_unmoved(self, row: pa.Table) -> None:
        unit, number = self.run.unit(row["unit"][0].as_py()), row["row"][0].as_py()
        stored = unit.read_table(unit.required_receipt(), "objects", ["x", "y"]).slice(number, 1)
        if stored.to_pylist() != row.select(["x", "y"]).to_pylist():
            raise InputError("The run has been searched again. Start `lensfinder grade` again.")

    def described(self, index: int) -> dict[str, Any]:
        """All that the page is told of a card. Of a campaign's, that is nothing."""
        card = self.card(index)
        # A browser's numbers cannot hold a 64-bit id.
        told: dict[str, Any] = {"index": index, "id": card.key, "place": None, "facts": {}}
        told |= {"title": f"Number {index + 1}", "members": [], "theta_e_arcsec": None}
        if self.drawn:
            return told
        row = {k: v for k, v in card.row.items() if not (isinstance(v, float) and math.isnan(v))}
        fit, picture = self._mass_model(card)
        return told | {
            "mass_model": picture and data_url(picture),
            "place": dict(card.place),
            "title": f"Rank {row['rank']}" if "rank" in row else "Below the threshold",
            "facts": _facts(card, row | fit) | kept_facts(self.run, card.id, row["tile"]),
            "members": row["members"] or [],
            "theta_e_arcsec": row.get("theta_e_arcsec"),
        }

    def _mass_model(self, card: Card) -> tuple[dict[str, Any], bytes | None]:
        assert card.rows
        rows = card.rows.slice(card.index, 1)
        return self._models.of(rows).to_pylist()[0], self._models.pictures(rows)[0]


def _facts(card: Card, row: dict[str, Any]) -> dict[str, str]:
    place, radius, spread = card.place, row.get("theta_e_arcsec"), row.get("score_spread")
    position = (pa.array([angle], pa.float64()).to_numpy(False) for angle in (place.ra, place.dec))
    facts = {
        "name": iau_names(*position)[0].as_py(),
        "id": card.id,
        "tile": row["tile"],
        "score": f"{row['score']:.2f}" + (f" ± {spread:.2f}" if spread else ""),
        "fpr": "fpr" in row and f"{row['fpr']:.2g} ({row['null']})",
        "radius": radius and f"{radius:.2f} ± {row['theta_e_err_arcsec']:.2f} arcsec",
        "fit": fit_summary(row),
        "known": row["known"],
        "flags": "; ".join(text for flag, text in MEANINGS.items() if row["flags"] & flag),
    }
    return {key: value for key, value in facts.items() if value}
