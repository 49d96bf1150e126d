"""From a group of files to tiles: read the headers, and place each image on the sky."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from lensfinder.errors import InputError
from lensfinder.io.fits_headers import read_hdus
from lensfinder.io.globbing import base_name
from lensfinder.surveys.images.band_conflicts import settle_bands
from lensfinder.surveys.images.bands import wavelength_nm
from lensfinder.surveys.images.file_names import FITS_SUFFIX
from lensfinder.surveys.images.grids import Grid, plain_grid
from lensfinder.surveys.images.hdu_roles import LabelledArray, label_arrays, preset_of
from lensfinder.surveys.images.maps import NOISE_KINDS, holds_noise_itself, map_of, noise_of
from lensfinder.surveys.images.masks import describe_mask
from lensfinder.surveys.images.tiles import FileGroup, Ignored, Image, Tile
from lensfinder.surveys.images.zero_points import zero_point
from lensfinder.surveys.options import SurveyOptions
from lensfinder.surveys.presets import SurveyPreset
from lensfinder_core.sky import separation_deg

Placed = tuple[LabelledArray, Grid]


@dataclass(frozen=True)
class _Files:
    """What was read from one group's headers. `options` is `user` filled from the preset."""

    arrays: list[LabelledArray]
    preset: SurveyPreset
    user: SurveyOptions
    options: SurveyOptions

    @cached_property
    def with_maps(self) -> list[LabelledArray]:
        """The arrays, or none if all are images: pairing a long stack would take quadratic time."""
        return self.arrays if any(array.role != "image" for array in self.arrays) else []


def read_tiles(
    group: FileGroup, options: SurveyOptions, *, cutouts: bool = False
) -> tuple[list[Tile], list[Ignored]]:
    """The tiles in a group of files, one for each CCD, and the HDUs that are not used.

    With `cutouts` the files are to be scored one by one, and a cube may hold many objects.
    """
    headers = {url: read_hdus(url) for url in group.urls}
    preset = preset_of(headers, options)
    files, ignored = _Files([], preset, options, options.over(preset)), []
    for url, hdus in headers.items():
        arrays, unused = label_arrays(url, hdus, files.options, cutouts=cutouts)
        ignored += unused
        for array in arrays:
            if array.role in NOISE_KINDS and holds_noise_itself(array.plane):
                reason = "it is as often negative as positive, so it is no noise map"
                ignored.append(Ignored(url=url, hdu=array.plane.hdu, reason=reason))
            else:
                files.arrays.append(array)
    placed, unplaced = _place([array for array in files.arrays if array.role == "image"], options)
    fields = _by_field(placed, len(options.bands) if cutouts and options.bands else None)
    several_files = len({array.plane.url for array, _ in placed}) > 1
    tiles = [
        _tile(group.name + (_suffix(field, several_files) if len(fields) > 1 else ""), field, files)
        for field in fields
    ]
    used = {
        (part.plane.url, part.plane.hdu)
        for tile in tiles
        for image in tile.images
        for part in (image, image.noise, image.mask)
        if part
    }
    for array in files.arrays:
        if (key := (array.plane.url, array.plane.hdu)) not in used:
            used.add(key)
            ignored.append(Ignored(url=key[0], hdu=key[1], reason=_why(array, unplaced)))
    return tiles, ignored


def _why(array: LabelledArray, unplaced: list[LabelledArray]) -> str:
    if array.role != "image":
        return f"no image of its shape and band needs this {array.role} map"
    return "it has no WCS, unlike the image" if array in unplaced else "its band appears twice"


def _place(
    images: list[LabelledArray], options: SurveyOptions
) -> tuple[list[Placed], list[LabelledArray]]:
    """Give each image its grid. Beside images with a WCS, an unlabelled one without is left out."""
    grids = [image.grid() for image in images]
    placed, unplaced, any_wcs = [], [], any(grids)
    for array, grid in zip(images, grids, strict=True):
        width, height = array.plane.width, array.plane.height
        if grid is None and any_wcs:
            siblings = [g for i, g in zip(images, grids, strict=True) if g and _alike(i, array)]
            grid = siblings[0] if siblings else None
        elif grid is None and options.pixel_scale_arcsec is not None:
            grid = plain_grid(
                width=width, height=height, pixel_scale_arcsec=options.pixel_scale_arcsec
            )
        elif grid is None:
            raise InputError(
                f"{array.where}: the image has no WCS, so its pixel scale is unknown. Give it in "
                "arcseconds with --pixel-scale."
            )
        if grid is None:
            unplaced.append(array)
        else:
            placed.append((array, grid))
    return placed, unplaced


def _alike(with_wcs: LabelledArray, without: LabelledArray) -> bool:
    """Whether `without` is another band on the same pixels."""
    a, b = with_wcs.plane, without.plane
    band = without.name_band or without.header_band
    another_band = band not in (None, with_wcs.name_band or with_wcs.header_band)
    return another_band and (a.width, a.height) == (b.width, b.height)


def _by_field(placed: list[Placed], planes_per_object: int | None) -> list[list[Placed]]:
    """Split images that share a name but not a place, such as the CCDs of a camera."""
    if planes_per_object and any(array.plane.index >= planes_per_object for array, _ in placed):
        return [placed[i : i + planes_per_object] for i in range(0, len(placed), planes_per_object)]
    fields: list[list[Placed]] = []
    for array, grid in placed:
        home = next((field for field in fields if _concentric(field[0][1], grid)), None)
        if home is None:
            fields.append(home := [])
        home.append((array, grid))
    return fields


def _concentric(a: Grid, b: Grid) -> bool:
    half_side_deg = max(min(g.width, g.height) * g.pixel_scale_arcsec for g in (a, b)) / 7200
    return bool(separation_deg(*a.centre, *b.centre) < half_side_deg)


def _suffix(field: list[Placed], several_files: bool) -> str:
    plane = field[0][0].plane
    file = FITS_SUFFIX.sub("", base_name(plane.url)) + ":" if several_files else ""
    return f"[{file}{plane.hdu}{f'.{plane.index}' if plane.index else ''}]"


def _tile(name: str, field: list[Placed], files: _Files) -> Tile:
    bands, notes = settle_bands([array for array, _ in field], files.options)
    claims: dict[str, list[tuple[LabelledArray, Grid, str]]] = defaultdict(list)
    for (array, grid), (band, source) in zip(field, bands, strict=True):
        # The same band from a second telescope or filter is an extra band, not a conflict.
        while claims[band] and claims[band][0][0].labels != array.labels:
            band = f"{band}2"
        claims[band].append((array, grid, source))
    images = [_image(band, claimants, files) for band, claimants in claims.items()]
    images.sort(key=lambda image: (wavelength_nm(image.band, files.preset.name) or 0, image.band))
    return Tile(
        name=name,
        survey=files.preset.name,
        images=tuple(images),
        sharp_bands=files.options.sharp_bands,
        detection_band=files.options.detection_band,
        use_bands=files.options.use_bands,
        notes=tuple(notes),
    )


def _image(band: str, claimants: list[tuple[LabelledArray, Grid, str]], files: _Files) -> Image:
    array, grid, source = claimants[0]
    scale_arcsec = grid.pixel_scale_arcsec
    value, origin = zero_point(array.header, band, scale_arcsec, files.user, files.options)
    mask = map_of(array, "mask", files.with_maps)
    return Image(
        band=band,
        band_source=source,
        plane=array.plane,
        grid=grid,
        noise=noise_of(array, files.with_maps),
        mask=describe_mask(mask, band, files.user, files.options) if mask else None,
        blank_value=files.options.blank_value,
        zero_point=value,
        zero_point_source=origin,
        unit=str(array.header.get("BUNIT", "")),
        rivals=tuple(other.plane for other, _, _ in claimants[1:]),
    )
