"""Sort the HDUs of one file into images, noise maps and masks, and label their bands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lensfinder.errors import InputError, redact
from lensfinder.io.fits_headers import Hdu
from lensfinder.io.fits_pixels import Plane
from lensfinder.io.globbing import base_name
from lensfinder.surveys.images.bands import WORD_BREAK, band_of_label
from lensfinder.surveys.images.file_names import FITS_SUFFIX, parse_name, role_of_label
from lensfinder.surveys.images.grids import Grid, grid_from_header
from lensfinder.surveys.images.stated_roles import stated_role
from lensfinder.surveys.images.tiles import Ignored
from lensfinder.surveys.options import Role, SurveyOptions
from lensfinder.surveys.presets import GENERIC, SurveyPreset, preset_named, recognise

_BAND_KEYWORDS = ("FILTER", "BAND", "FILTER1", "FILTER2", "FILT_ID", "FILTNAM", "FILTNAME")
_ROLE_KEYWORDS = ("EXTTYPE", "EXTNAME", "IMTYPE")
_NOT_A_LABEL = {"", "none", "clear", "unknown", "_unknown_", "n/a", "open"}
_MIN_SIDE_PX = 4
# The cards by which a cutout from `lensfinder export` is known, whichever release wrote it.
_EXPORTED_CARDS = {"PIXSCALE", "OBJID", "TILE", "SCORE"}


@dataclass(frozen=True)
class LabelledArray:
    """One plane of one HDU. The header includes what it inherits from the primary HDU."""

    plane: Plane
    role: Role
    header: dict[str, Any]
    name_tile: str
    name_band: str | None
    name_label: str | None
    header_band: str | None
    # The keyword and text that gave `header_band`, or the text alone if it names no known band.
    band_source: str = ""
    label: str = ""

    @property
    def labels(self) -> tuple[str | None, str]:
        return self.name_label, self.label

    @property
    def where(self) -> str:
        return f"{redact(self.plane.url)} HDU {self.plane.hdu}"

    def grid(self) -> Grid | None:
        width, height = self.plane.width, self.plane.height
        return grid_from_header(self.header, width=width, height=height, where=self.where)


def preset_of(headers: dict[str, list[Hdu]], options: SurveyOptions) -> SurveyPreset:
    if options.survey:
        return preset_named(options.survey)
    found = (
        recognise(base_name(url), hdus[0].header | hdu.header)
        for url, hdus in headers.items()
        for hdu in hdus
    )
    return min(found, key=lambda preset: (preset.name == GENERIC, preset.instrument_only))


def label_arrays(
    url: str, hdus: list[Hdu], options: SurveyOptions, *, cutouts: bool = False
) -> tuple[list[LabelledArray], list[Ignored]]:
    """With `cutouts`, a cube whose planes are given one band is a stack of objects."""
    name = parse_name(url, options)
    arrays, ignored = [], []
    pictures = [hdu for hdu in hdus if len(hdu.shape) > 1 and min(hdu.shape[-2:]) >= _MIN_SIDE_PX]
    chosen = _chosen(url, pictures, options) if name.role in (None, "image") else None
    for hdu in hdus:
        label = " ".join(str(hdu.header.get(keyword, "")) for keyword in _ROLE_KEYWORDS)
        role = role_of_label(label, options)
        if name.role not in (None, "image") and role != "ignore":
            role = name.role
        role = stated_role(hdus[0].header | hdu.header) or role
        role = "image" if hdu is chosen else role or "image"
        if reason := _why_ignored(hdu, hdu in pictures, role, chosen, cutouts):
            if hdu.index or hdu.shape or len(hdus) == 1:
                ignored.append(Ignored(url=url, hdu=hdu.index, reason=reason))
            continue
        header = hdus[0].header | hdu.header
        for index, found in enumerate(_plane_bands(url, hdu, header, role, options, cutouts)):
            flat = math.prod(hdu.shape[:-2]) == 1
            band, spelling = (name.band, name.label or name.band) if flat else (None, None)
            height, width = hdu.shape[-2:]
            plane = Plane(
                url=url,
                hdu=hdu.index,
                width=width,
                height=height,
                index=index,
                header_offset=hdu.offset,
            )
            arrays.append(LabelledArray(plane, role, header, name.tile, band, spelling, *found))
    return arrays, ignored


def _chosen(url: str, pictures: list[Hdu], options: SurveyOptions) -> Hdu | None:
    if options.hdu is None or not pictures:
        return None
    for hdu in pictures:
        names = hdu.index, hdu.header.get("EXTNAME"), hdu.header.get("EXTTYPE")
        if str(options.hdu).upper() in [str(name).upper() for name in names if name is not None]:
            return hdu
    choices = ", ".join(f"{h.index} {h.header.get('EXTNAME', '')}".strip() for h in pictures)
    raise InputError(
        f"{redact(url)}: HDU {options.hdu} is not an image. Give --hdu one of: {choices}."
    )


def _why_ignored(
    hdu: Hdu, is_picture: bool, role: Role, chosen: Hdu | None, cutouts: bool
) -> str | None:
    if not is_picture:
        return "it is a vector, not an image" if hdu.shape else "it is a table or holds no pixels"
    if not cutouts and hdu.header.keys() >= _EXPORTED_CARDS:
        return "it is a cutout that `lensfinder export` wrote; `lensfinder score` reads those"
    if role == "ignore":
        return f"{hdu.header.get('EXTNAME', 'it')} is a PSF or another by-product"
    if role == "image" and chosen not in (None, hdu):
        return "another HDU was chosen"
    return None


def _plane_bands(
    url: str, hdu: Hdu, header: dict[str, Any], role: Role, options: SurveyOptions, cutouts: bool
) -> Sequence[tuple[str | None, str, str]]:
    """The band of each plane, where it was found, and its label."""
    count = math.prod(hdu.shape[:-2])
    if count == 1:
        return [_header_band(hdu, header, options)]
    if cutouts and options.bands and count % len(options.bands) == 0:
        return [(band_of_label(b, options) or b, "--bands", b) for b in options.bands] * (
            count // len(options.bands)
        )
    for source, labels in _cube_labels(url, header, count, options):
        bands = [band_of_label(label, options) for label in labels]
        if len(labels) == count and (source == "--bands" or all(bands)):
            return [(band or b, source, b) for band, b in zip(bands, labels, strict=True)]
    if role != "image":
        return [(None, "", "")] * count
    given = f"--bands names {len(options.bands)}" if options.bands else "nothing says their bands"
    raise InputError(
        f"{redact(url)}: HDU {hdu.index} is a cube of {count} planes, and {given}. Name them in "
        f"order, as in --bands {','.join('grizy'[:count])}{',...' if count > 5 else ''}."
    )


def _cube_labels(
    url: str, header: dict[str, Any], count: int, options: SurveyOptions
) -> list[tuple[str, list[str]]]:
    """Every way in which the planes of a cube might be named."""
    found = [("--bands", list(options.bands or ()))]
    for stem in "BAND", "FILTER":
        for first in 0, 1:
            keys = [f"{stem}{first + index}" for index in range(count)]
            found.append((f"{stem}n", [str(header[key]) for key in keys if key in header]))
    texts = [(key, str(header.get(key, ""))) for key in ("BANDS", "FILTERS", "FILTER")]
    found += [(key, WORD_BREAK.split(text)) for key, text in texts]
    last_word = WORD_BREAK.split(FITS_SUFFIX.sub("", base_name(url)))[-1]
    return found + [(key, list(text)) for key, text in [*texts, ("file name", last_word)]]


def _header_band(
    hdu: Hdu, header: dict[str, Any], options: SurveyOptions
) -> tuple[str | None, str, str]:
    """The HDU's own name and keywords come before what it inherits."""
    keywords = [keyword.upper() for keyword in options.band_keywords or _BAND_KEYWORDS]
    labels = [("EXTNAME", hdu.header.get("EXTNAME", ""))]
    labels += [(key, cards.get(key, "")) for cards in (hdu.header, header) for key in keywords]
    for keyword, text in labels:
        if band := band_of_label(str(text), options):
            words = [
                word for word in WORD_BREAK.split(str(text)) if not role_of_label(word, options)
            ]
            return band, keyword, "_".join(words)
    unknown = [(k, str(text)) for k, text in labels[1:] if str(text).lower() not in _NOT_A_LABEL]
    return (None, *unknown[0]) if unknown else (None, "", "")
