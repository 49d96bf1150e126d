"""Find the files of ready-made cutouts, and describe each as a tile."""

import re
from dataclasses import dataclass
from typing import Any

from lensfinder.errors import InputError, redact
from lensfinder.io.arrays import ARRAY_SUFFIX
from lensfinder.io.fits_pixels import Plane
from lensfinder.io.globbing import Locations, base_name, list_files
from lensfinder.surveys.cutouts.stacks import band_labels, open_stack
from lensfinder.surveys.images.bands import UNKNOWN, band_of_label
from lensfinder.surveys.images.grids import plain_grid
from lensfinder.surveys.images.grouping import group_files, nothing_to_read
from lensfinder.surveys.images.headers import read_tiles
from lensfinder.surveys.images.tiles import Image, Tile
from lensfinder.surveys.options import SurveyOptions
from lensfinder.surveys.presets import GENERIC, preset_named
from lensfinder.surveys.survey import gather_settings

_IN_ZARR = re.compile(r"(.*?\.zarr)/", re.IGNORECASE)


@dataclass(frozen=True)
class CutoutFile:
    """`count` objects that share one `tile`, which `choose_model` and `choose_bands` take."""

    tile: Tile
    count: int = 1
    first_index: int = 0
    # For an array file, the settings with which to open it. None for FITS.
    options: SurveyOptions | None = None

    def urls(self) -> list[str]:
        """The files that are read for it."""
        parts = (part for image in self.tile.images for part in (image, image.noise, image.mask))
        return [part.plane.url for part in parts if part]


def find_cutouts(inputs: Locations, **settings: Any) -> list[CutoutFile]:
    """Read the headers of cutouts. `settings` are those of `load_survey`.

    The bands of one object, in separate files or HDUs, become one entry.
    """
    sources, options = gather_settings(inputs, **settings)
    if any(settings.get(key) for key in ("where", "keep_columns", "mask", "within")):
        raise InputError("--where, --keep-columns, --mask and --within are for `search` alone.")
    stores = [place for place in sources.inputs if place.lower().endswith(".zarr")]
    stores = [place for place in stores if not re.search(r"[*?\[]", base_name(place))]
    listed = list_files([place for place in sources.inputs if place not in stores])
    stores += [match[1] for file in listed if (match := _IN_ZARR.match(file.url))]
    listed = [file for file in listed if not _IN_ZARR.match(file.url)]
    arrays = [file.url for file in listed if ARRAY_SUFFIX.search(file.name)]
    others = [file for file in listed if not ARRAY_SUFFIX.search(file.name)]
    groups, ignored = group_files(others, options, sources.exclude, cutouts=True)
    found = []
    for group in groups:
        tiles, unused = read_tiles(group, options, cutouts=True)
        found += [CutoutFile(tile, first_index=index) for index, tile in enumerate(tiles)]
        ignored += unused
    found += [_stack_file(url, options) for url in dict.fromkeys(arrays + stores)]
    if not found:
        raise nothing_to_read(sources.inputs, ignored)
    return found


def _stack_file(url: str, user: SurveyOptions) -> CutoutFile:
    preset = preset_named(user.survey or GENERIC)
    options = user.over(preset)
    with open_stack(url, options) as stack:
        count, band_count, height, width = map(stack.length, "nbyx")
        labels = options.bands or band_labels(stack.attributes) or (UNKNOWN,)
        scale = options.pixel_scale_arcsec or stack.attributes.get("pixel_scale_arcsec")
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
            band=band_of_label(label, options) or label,
            band_source="--bands" if options.bands else "attribute",
            plane=Plane(url=url, hdu=0, width=width, height=height, index=index),
            grid=plain_grid(width=width, height=height, pixel_scale_arcsec=float(scale)),
            blank_value=options.blank_value,
        )
        for index, label in enumerate(labels)
    ]
    tile = Tile(
        name=base_name(url), survey=preset.name, images=tuple(images), use_bands=options.use_bands
    )
    return CutoutFile(tile, count, options=options)
