"""Find the files of ready-made cutouts, and describe each as a tile."""

import re
from dataclasses import dataclass
from typing import Any

from lensfinder.errors import InputError, redact
from lensfinder.surveys.arrays import ARRAY_SUFFIX, band_labels, open_stack
from lensfinder.surveys.bands import UNKNOWN, band_of_label
from lensfinder.surveys.describing import examine
from lensfinder.surveys.grids import plain_grid
from lensfinder.surveys.listing import Locations, list_files
from lensfinder.surveys.names import base_name
from lensfinder.surveys.presets import GENERIC, preset_named
from lensfinder.surveys.rules import Rules
from lensfinder.surveys.survey import gather_settings, group_files, nothing_to_read
from lensfinder.surveys.tiles import Image, Plane, Tile

_IN_ZARR = re.compile(r"(.*?\.zarr)/", re.IGNORECASE)


@dataclass(frozen=True)
class CutoutFile:
    """`count` objects that share one `tile`, which `choose_model` and `choose_bands` take."""

    tile: Tile
    count: int = 1
    first_index: int = 0
    # For an array file, the settings with which to open it. None for FITS.
    rules: Rules | None = None


def find_cutouts(inputs: Locations, **settings: Any) -> list[CutoutFile]:
    """Read the headers of cutouts. `settings` are those of `load_survey`.

    The bands of one object, in separate files or HDUs, become one entry.
    """
    sources, rules = gather_settings(inputs, **settings)
    stores = [place for place in sources.inputs if place.lower().endswith(".zarr")]
    stores = [place for place in stores if not re.search(r"[*?\[]", base_name(place))]
    listed = list_files([place for place in sources.inputs if place not in stores])
    stores += [match[1] for file in listed if (match := _IN_ZARR.match(file.url))]
    listed = [file for file in listed if not _IN_ZARR.match(file.url)]
    arrays = [file.url for file in listed if ARRAY_SUFFIX.search(file.name)]
    others = [file for file in listed if not ARRAY_SUFFIX.search(file.name)]
    groups, ignored = group_files(others, rules, sources.exclude)
    found = []
    for group in groups:
        tiles, unused = examine(group, rules, stacks=True)
        found += [CutoutFile(tile, first_index=index) for index, tile in enumerate(tiles)]
        ignored += unused
    found += [_stack_file(url, rules) for url in dict.fromkeys(arrays + stores)]
    if not found:
        raise nothing_to_read(sources.inputs, ignored)
    return found


def _stack_file(url: str, user: Rules) -> CutoutFile:
    preset = preset_named(user.survey or GENERIC)
    rules = user.over(preset)
    with open_stack(url, rules) as stack:
        count, band_count, height, width = map(stack.length, "nbyx")
        labels = rules.bands or band_labels(stack.attributes) or (UNKNOWN,)
        scale = rules.pixel_scale_arcsec or stack.attributes.get("pixel_scale_arcsec")
    if len(labels) != band_count:
        raise InputError(
            f"{redact(url)}: its cutouts have {band_count} band(s). Name each, in order, with "
            "--bands, as in --bands g,r,i."
        )
    if scale is None:
        raise InputError(
            f"{redact(url)}: the file does not give its pixel scale. Give it in arcseconds with "
            "--pixel-scale."
        )
    images = [
        Image(
            band=band_of_label(label, rules) or label,
            band_source="--bands" if rules.bands else "attribute",
            plane=Plane(url=url, hdu=0, width=width, height=height, index=index),
            grid=plain_grid(width=width, height=height, pixel_scale_arcsec=float(scale)),
            blank_value=rules.blank_value,
        )
        for index, label in enumerate(labels)
    ]
    tile = Tile(
        name=base_name(url), survey=preset.name, images=tuple(images), use_bands=rules.use_bands
    )
    return CutoutFile(tile, count, rules=rules)
