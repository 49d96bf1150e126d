"""One catalog file as batches of the few columns that a search uses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensfinder.errors import redact
from lensfinder.io import columns
from lensfinder.io.positions import as_positions, column_in, in_other_frame
from lensfinder.io.table_files import open_table
from lensfinder.surveys.catalogs.kept import (
    kept_column,
    kept_names,
    named_column,
    require_single_values,
)
from lensfinder.surveys.catalogs.where import parse_where
from lensfinder.surveys.objects import first_reasons, sky_ids
from lensfinder.surveys.options import SurveyOptions
from lensfinder.surveys.presets import SurveyPreset, presets

_USUAL = {
    "id": columns.ID_NAMES,
    "ra": columns.RA_NAMES,
    "dec": columns.DEC_NAMES,
    "mag": ("mag", "magnitude", "mag_auto", "mag_r", "r_mag", "mag_i", "i_mag"),
    "flux": (),
    "size": ("size_arcsec", "radius_arcsec", "r_eff_arcsec"),
    "star": ("is_star", "star", "class_star"),
    "primary": (),
}
_STAR_ABOVE = 0.9
NO_POSITION, NOT_PRIMARY = "no position", "not primary"


class CatalogFile:
    """`user` holds the user's own settings; the preset fills their gaps."""

    def __init__(self, url: str, user: SurveyOptions, preset: SurveyPreset) -> None:
        named = [name for key in _USUAL for name in getattr(user, f"{key}_column") or ()]
        self.file = open_table(
            url, named, [*(user.ra_column or ())[:1], *(user.dec_column or ())[:1]]
        )
        self._user = user
        self._options = user.over(self._own_preset() or preset)
        self._ids = self._id_columns()
        self._names = {key: name for key in _USUAL if key != "id" and (name := self._column(key))}
        self._conditions = parse_where(user.where)
        typed = (name for condition in self._conditions for name in condition.names.values())
        self._tested = {name: named_column(self.file, name, "--where") for name in typed}
        self._kept = kept_names(self.file, user.keep_columns or ())

    def batches(self, *, ids_only: bool = False) -> Iterator[pa.Table]:
        """`id`, `ra`, `dec`, why it is `dropped`, and what it `fails` of --where.

        Unless `ids_only`, also what the cuts use, and the kept columns.
        """
        keys = [k for k in self._names if not ids_only or k in ("ra", "dec", "primary")]
        kept = [] if ids_only else self._kept
        used = [*self._ids, *(self._names[key] for key in keys), *self._tested.values(), *kept]
        names = list(dict.fromkeys(used))
        for batch in self.file.batches([self.file.names.index(name) for name in names]):
            cells = dict(zip(names, batch, strict=True))
            ra, dec = as_positions(self.file, cells, ra=self._names["ra"], dec=self._names["dec"])
            own = {"id": self._id(cells, ra, dec), "ra": ra, "dec": dec}
            copies = self._numbers(cells, "primary", len(ra)) == 0
            own["dropped"] = first_reasons([(np.isnan(ra), NO_POSITION), (copies, NOT_PRIMARY)])
            own["fails"] = self._fails(cells, len(ra))
            table = pa.table(own if ids_only else own | self._measures(cells, len(ra)))
            for name in kept:
                table = table.append_column(*kept_column(self.file, name, cells[name]))
            yield table

    def _fails(self, cells: dict[str, pa.Array], count: int) -> pa.Array:
        if not self._conditions:
            return pa.nulls(count, pa.string())
        file, tested = self.file, self._tested.items()
        named = {typed: require_single_values(file, name, cells[name]) for typed, name in tested}
        source, comma = redact(file.url), file.separator != ","
        return first_reasons(
            [(~c.holds(named, source, decimal_comma=comma), c.reason) for c in self._conditions]
        )

    def _own_preset(self) -> SurveyPreset | None:
        """A survey's catalog is known by its id column, whatever the images are."""
        fitting = [
            preset
            for preset in presets().values()
            if self.file.find(preset.star_column or ())
            and any(map(self._parts, preset.id_column or ()))
        ]
        return fitting[0] if len(fitting) == 1 and not self._user.survey else None

    def _parts(self, joined: str) -> list[str]:
        parts = [self.file.find((part,)) for part in joined.split("+")]
        return [part for part in parts if part] if all(parts) else []

    def _candidates(self, key: str) -> tuple[str, ...]:
        own, filled = (getattr(options, f"{key}_column") for options in (self._user, self._options))
        return tuple(own or (*(filled or ()), *_USUAL[key]))

    def _id_columns(self) -> list[str]:
        found = next(filter(None, map(self._parts, self._candidates("id"))), [])
        if self._user.id_column and not found:
            self.file.require(self._user.id_column, "id", "Check --id-column.")
        return found

    def _column(self, key: str) -> str | None:
        options, candidates = self._options, self._candidates(key)
        unnamed = key in ("ra", "dec") and not (self._user.ra_column or self._user.dec_column)
        if unnamed and not self.file.find(self._candidates("ra")):
            candidates = (*(in_other_frame(self.file) or ())[key == "dec" :][:1], *candidates)
        has_flux = options.flux_zero_point is not None and self.file.find(self._candidates("flux"))
        needed = {
            "ra": True,
            "dec": True,
            "mag": options.cuts_on_mag and not has_flux,
            "size": options.cuts_on_size,
            "star": options.drop_stars,
        }
        if needed.get(key) or getattr(self._user, f"{key}_column"):
            where = (
                f"--{key}-column" if key in ("ra", "dec", "mag") else f"{key}_column in survey.toml"
            )
            return self.file.require(candidates, key, f"Name it with {where}.")
        return self.file.find(candidates) if key in ("mag", "flux", "primary") else None

    def _id(self, cells: dict[str, pa.Array], ra: Any, dec: Any) -> pa.Array:
        """Rows without an id get one from their position; it is null if they have neither."""
        parts = [columns.as_ids(cells[name], column_in(self.file.url, name)) for name in self._ids]
        if len(parts) > 1:
            parts = [pc.binary_join_element_wise(*(p.cast(pa.string()) for p in parts), "_")]
        if parts and not parts[0].null_count:
            return parts[0]
        by_place = sky_ids(ra=np.nan_to_num(ra), dec=np.nan_to_num(dec), decimals=6)
        fallback = pa.array(by_place, mask=np.isnan(ra))
        return pc.coalesce(parts[0], fallback.cast(parts[0].type)) if parts else fallback

    def _numbers(self, cells: dict[str, pa.Array], key: str, count: int) -> Any:
        if key not in self._names:
            return np.full(count, np.nan)
        name = self._names[key]
        convert = columns.as_truths if key in ("star", "primary") else columns.as_floats
        where = column_in(self.file.url, name)
        return convert(cells[name], where, decimal_comma=self.file.separator != ",")

    def _measures(self, cells: dict[str, pa.Array], count: int) -> dict[str, Any]:
        flux, mag, size = (self._numbers(cells, key, count) for key in ("flux", "mag", "size"))
        if "mag" not in self._names and self._options.flux_zero_point is not None:
            with np.errstate(divide="ignore"):
                mag = self._options.flux_zero_point - 2.5 * np.log10(flux.clip(min=0))
        if name := self._names.get("size"):
            unit = self.file.units.get(name) or columns.unit_in_name(name)
            degrees = columns.degrees_per(unit, column_in(self.file.url, name))
            size *= 3600 * degrees if degrees else 1
        # Catalogs write 99 for "too faint to measure" and -99 for "not observed".
        mag[mag <= -90] = np.nan
        return {"flux": flux, "mag": mag, "size_arcsec": size, "star": self._stars(cells, count)}

    def _stars(self, cells: dict[str, pa.Array], count: int) -> Any:
        name = self._names.get("star")
        stated = name and self.file.find(self._options.star_column or ()) == name
        values = self._options.star_values if stated or self._user.star_values else None
        if name is None or values is None:
            return self._numbers(cells, "star", count) > _STAR_ABOVE
        if any(isinstance(value, str) for value in values):
            words = pa.array([str(value).lower() for value in values])
            return pc.is_in(pc.ascii_lower(columns.as_text(cells[name])), words)
        return np.isin(self._numbers(cells, "star", count), values)
