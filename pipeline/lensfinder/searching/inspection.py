"""How a survey's files will be read, and what searching them will cost."""

import os
import posixpath
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.table import Table

from lensfinder.bundles.bundle import load_bundle
from lensfinder.errors import InputError, redact
from lensfinder.io.files import Location
from lensfinder.io.fits_pixels import Plane
from lensfinder.io.globbing import base_name
from lensfinder.searching.costs import search_cost, time_here
from lensfinder.searching.planning import bands_for
from lensfinder.surveys.catalogs.matching import match_catalog
from lensfinder.surveys.images.band_choice import BandChoice, choose_model
from lensfinder.surveys.images.headers import read_tiles
from lensfinder.surveys.images.tiles import FileGroup, Ignored, Image, Tile
from lensfinder.surveys.options import SurveyOptions
from lensfinder.surveys.presets import GENERIC, preset_named
from lensfinder.surveys.survey import Survey
from lensfinder.surveys.survey_file import PATH_KEYS, survey_file_text

_EMPTY_ROW = {
    "file": "", "hdu": -1, "tile": "", "survey": "", "use": "", "band": "", "band_source": "",
    "pixel_scale_arcsec": np.nan, "orientation": "", "noise": "", "mask": "",
    "zero_point": np.nan, "zero_point_source": "", "model": "", "note": "",
}  # fmt: skip


def inspect_survey(found: Survey, model: Location | None, limit: int) -> Table:
    groups = found.groups[:limit] if limit > 0 else found.groups
    findings = _Findings(os.fspath(model) if model else None)
    for group in groups:
        findings.examine(group, found.options)
    findings.ignore(list(found.ignored))
    table = Table(rows=[_EMPTY_ROW | row for row in findings.rows])
    table["hdu"] = np.ma.masked_less(table["hdu"], 0)
    table.meta.update(findings.totals(found, len(found.groups) / len(groups)))
    table.meta.update(groups=len(found.groups), groups_read=len(groups))
    return table


@dataclass
class _Findings:
    model: str | None
    rows: list[dict[str, Any]] = field(default_factory=list)
    usable: list[tuple[Tile, BandChoice]] = field(default_factory=list)

    def examine(self, group: FileGroup, options: SurveyOptions) -> None:
        try:
            tiles, ignored = read_tiles(group, options)
        except InputError as error:
            refusal = {"tile": group.name, "use": "refused", "note": str(error)}
            self.rows += [refusal | {"file": redact(url)} for url in group.urls]
            return
        for tile in tiles:
            self._add(tile)
        self.ignore(ignored)

    def ignore(self, ignored: list[Ignored]) -> None:
        self.rows += [
            {"file": redact(item.url), "use": "ignored", "note": item.reason}
            | ({} if item.hdu is None else {"hdu": item.hdu})
            for item in ignored
        ]

    def totals(self, survey: Survey, scale: float) -> dict[str, Any]:
        listed: Counter[str] = Counter()
        dropped: Counter[str] = Counter()
        if survey.catalogs:
            for name, rows in match_catalog(survey, [tile for tile, _ in self.usable]):
                if name is None:
                    dropped.update(rows["dropped"].to_pylist())
                else:
                    listed[name] += len(rows)
        costs = [
            search_cost(tile, choice, objects=listed[tile.name] if survey.catalogs else None)
            for tile, choice in self.usable
        ]
        keys = "objects", "disk_bytes", "core_seconds", "device_seconds", "area_deg2"
        totals = {key: scale * sum(getattr(cost, key) for cost in costs) for key in keys}
        totals |= time_here(totals["core_seconds"], totals.pop("device_seconds"))
        return totals | {"objects": round(totals["objects"]), "catalog_dropped": dict(dropped)}

    def _add(self, tile: Tile) -> None:
        try:
            # As in a search, the first tile that can be read chooses the model for all.
            model = self.model or choose_model(tile)
            choice = bands_for(tile, load_bundle(model).manifest)
        except InputError as error:
            uses = {band: {"use": "refused", "note": str(error)} for band in tile.bands}
        else:
            self.model = model
            self.usable.append((tile, choice))
            unused = {"use": "unused", "note": f"the {redact(model)} model does not read it"}
            uses = dict.fromkeys(choice.unused, unused)
            for band in choice.used.values():
                notes = ["sources are detected in it", *choice.notes] * (band == choice.reference)
                uses[band] = {"use": "image", "model": redact(model), "note": "; ".join(notes)}
        for image in tile.images:
            common = {"tile": tile.name, "survey": tile.survey, "band": image.band}
            self.rows.append(common | _image_facts(image) | uses[image.band])
            if image.noise:
                self.rows.append(common | _place(image.noise.plane) | {"use": image.noise.kind})
            if image.mask:
                self.rows.append(common | _place(image.mask.plane) | {"use": "mask"})


def _place(plane: Plane) -> dict[str, Any]:
    return {"file": redact(plane.url), "hdu": plane.hdu}


def _image_facts(image: Image) -> dict[str, Any]:
    def source(plane: Plane) -> str:
        file = "" if plane.url == image.plane.url else f"{base_name(plane.url)} "
        return f"{file}HDU {plane.hdu}"

    facts = _place(image.plane) | {
        "band_source": image.band_source,
        "pixel_scale_arcsec": image.grid.pixel_scale_arcsec,
        "orientation": image.grid.orientation,
        "noise": "measured from the pixels",
        "zero_point": np.nan if image.zero_point is None else image.zero_point,
        "zero_point_source": image.zero_point_source,
    }
    if image.noise:
        facts["noise"] = f"{image.noise.kind} in {source(image.noise.plane)}"
    if mask := image.mask:
        bits = [str(bit) for bit in range(64) if (mask.bits or 0) >> bit & 1]
        which = "any bit" if mask.bits is None else f"bits {', '.join(bits)}" if bits else "no bits"
        facts["mask"] = f"{which} of {source(mask.plane)}"
    return facts


def settings_text(url: str, survey: Survey, table: Table) -> str:
    names = set(table["survey"]) - {""}
    preset = preset_named(names.pop() if len(names) == 1 else GENERIC)
    comments = [
        f"How lensfinder reads these files. They were taken for: {preset.title}.",
        "A line that starts with # shows the preset's value or the default; edit it to differ.",
        *(f"To settle: {note}" for note in dict.fromkeys(table["note"][table["use"] == "refused"])),
    ]
    folder = posixpath.dirname(url)
    relative = {
        key: [
            "." if p == folder else p.removeprefix(f"{folder}/")
            for p in getattr(survey.sources, key)
        ]
        for key in PATH_KEYS
    }
    return survey_file_text(
        survey.sources.model_copy(update=relative), survey.options, preset, comments
    )
