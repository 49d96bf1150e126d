"""From a group of files to tiles: read the headers, and settle the band of each image."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from lensfinder.errors import InputError
from lensfinder.io.fits_headers import Hdu, read_hdus
from lensfinder.io.globbing import base_name
from lensfinder.surveys.images.bands import UNKNOWN, band_of_label, family, wavelength_nm
from lensfinder.surveys.images.file_names import FITS_SUFFIX
from lensfinder.surveys.images.grids import Grid, grid_from_header, plain_grid, separation_deg
from lensfinder.surveys.images.hdu_roles import LabelledPlane, read_layers
from lensfinder.surveys.images.maps import mask_of, noise_of
from lensfinder.surveys.images.tiles import Image, Tile
from lensfinder.surveys.images.zero_points import zero_point
from lensfinder.surveys.options import SurveyOptions
from lensfinder.surveys.presets import GENERIC, Preset, preset_named, recognise
from lensfinder.surveys.survey import FileGroup, Ignored

Placed = tuple[LabelledPlane, Grid]


@dataclass(frozen=True)
class _Files:
    """What was read from one group's headers. `options` is `user` filled from the preset."""

    layers: list[LabelledPlane]
    preset: Preset
    user: SurveyOptions
    options: SurveyOptions

    @cached_property
    def with_maps(self) -> list[LabelledPlane]:
        """The layers, or none if all are images: pairing a long stack would take quadratic time."""
        return self.layers if any(layer.role != "image" for layer in self.layers) else []


def describe(group: FileGroup, options: SurveyOptions) -> list[Tile]:
    """The tiles in a group of files: one, or one for each CCD, or none if it holds no image."""
    return examine(group, options)[0]


def examine(
    group: FileGroup, options: SurveyOptions, *, stacks: bool = False
) -> tuple[list[Tile], list[Ignored]]:
    """The tiles, and the HDUs that are not used. With `stacks`, a cube may hold many objects."""
    headers = {url: read_hdus(url) for url in group.urls}
    preset = preset_named(options.survey) if options.survey else _recognised(headers)
    files, ignored = _Files([], preset, options, options.over(preset)), []
    for url, hdus in headers.items():
        layers, unused = read_layers(url, hdus, files.options, stacks=stacks)
        files.layers.extend(layers)
        ignored += unused
    placed, unplaced = _place([layer for layer in files.layers if layer.role == "image"], options)
    patches = _patches(placed, len(options.bands) if stacks and options.bands else None)
    several_files = len({layer.plane.url for layer, _ in placed}) > 1
    tiles = [
        _tile(
            group.name + (_suffix(patch, several_files) if len(patches) > 1 else ""), patch, files
        )
        for patch in patches
    ]
    used = {
        (part.plane.url, part.plane.hdu)
        for tile in tiles
        for image in tile.images
        for part in (image, image.noise, image.mask)
        if part
    }
    for layer in files.layers:
        if (key := (layer.plane.url, layer.plane.hdu)) not in used:
            used.add(key)
            ignored.append(Ignored(url=key[0], hdu=key[1], reason=_why(layer, unplaced)))
    return tiles, ignored


def _why(layer: LabelledPlane, unplaced: list[LabelledPlane]) -> str:
    if layer.role != "image":
        return f"no image of its shape and band needs this {layer.role} map"
    return "it has no WCS, unlike the image" if layer in unplaced else "its band appears twice"


def _recognised(headers: dict[str, list[Hdu]]) -> Preset:
    found = (
        recognise(base_name(url), hdus[0].header | hdu.header)
        for url, hdus in headers.items()
        for hdu in hdus
    )
    return min(found, key=lambda preset: (preset.name == GENERIC, preset.instrument_only))


def _place(
    images: list[LabelledPlane], options: SurveyOptions
) -> tuple[list[Placed], list[LabelledPlane]]:
    """Give each image its grid. Beside images with a WCS, an unlabelled one without is left out."""
    grids = [
        grid_from_header(i.header, width=i.plane.width, height=i.plane.height, where=i.where)
        for i in images
    ]
    placed, unplaced, any_wcs = [], [], any(grids)
    for layer, grid in zip(images, grids, strict=True):
        width, height = layer.plane.width, layer.plane.height
        if grid is None and any_wcs:
            siblings = [g for i, g in zip(images, grids, strict=True) if g and _alike(i, layer)]
            grid = siblings[0] if siblings else None
        elif grid is None and options.pixel_scale_arcsec is not None:
            grid = plain_grid(
                width=width, height=height, pixel_scale_arcsec=options.pixel_scale_arcsec
            )
        elif grid is None:
            raise InputError(
                f"{layer.where}: the image has no WCS, so its pixel scale is unknown. Give it in "
                "arcseconds with --pixel-scale."
            )
        if grid is None:
            unplaced.append(layer)
        else:
            placed.append((layer, grid))
    return placed, unplaced


def _alike(with_wcs: LabelledPlane, without: LabelledPlane) -> bool:
    """Whether `without` is another band on the same pixels."""
    a, b = with_wcs.plane, without.plane
    band = without.name_band or without.header_band
    another_band = band not in (None, with_wcs.name_band or with_wcs.header_band)
    return another_band and (a.width, a.height) == (b.width, b.height)


def _patches(placed: list[Placed], planes_per_object: int | None) -> list[list[Placed]]:
    """Split images that share a name but not a place, such as the CCDs of a camera."""
    if planes_per_object and any(layer.plane.index >= planes_per_object for layer, _ in placed):
        return [placed[i : i + planes_per_object] for i in range(0, len(placed), planes_per_object)]
    patches: list[list[Placed]] = []
    for layer, grid in placed:
        home = next((patch for patch in patches if _concentric(patch[0][1], grid)), None)
        if home is None:
            patches.append(home := [])
        home.append((layer, grid))
    return patches


def _concentric(a: Grid, b: Grid) -> bool:
    half_side_deg = max(min(g.width, g.height) * g.pixel_scale_arcsec for g in (a, b)) / 7200
    return bool(separation_deg(*a.centre, *b.centre) < half_side_deg)


def _suffix(patch: list[Placed], several_files: bool) -> str:
    plane = patch[0][0].plane
    file = FITS_SUFFIX.sub("", base_name(plane.url)) + ":" if several_files else ""
    return f"[{file}{plane.hdu}{f'.{plane.index}' if plane.index else ''}]"


def _tile(name: str, patch: list[Placed], files: _Files) -> Tile:
    bands, notes = _bands([layer for layer, _ in patch], files.options)
    claims: dict[str, list[tuple[LabelledPlane, Grid, str]]] = defaultdict(list)
    for (layer, grid), (band, source) in zip(patch, bands, strict=True):
        # The same band from a second telescope or filter is an extra band, not a conflict.
        while claims[band] and claims[band][0][0].labels != layer.labels:
            band = f"{band}2"
        claims[band].append((layer, grid, source))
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


def _image(band: str, claimants: list[tuple[LabelledPlane, Grid, str]], files: _Files) -> Image:
    layer, grid, source = claimants[0]
    scale_arcsec = grid.pixel_scale_arcsec
    value, origin = zero_point(layer.header, band, scale_arcsec, files.user, files.options)
    return Image(
        band=band,
        band_source=source,
        plane=layer.plane,
        grid=grid,
        noise=noise_of(layer, files.with_maps),
        mask=mask_of(layer, band, files.with_maps, files.options),
        blank_value=files.options.blank_value,
        zero_point=value,
        zero_point_source=origin,
        rivals=tuple(other.plane for other, _, _ in claimants[1:]),
    )


def _bands(
    layers: list[LabelledPlane], options: SurveyOptions
) -> tuple[list[tuple[str, str]], list[str]]:
    """The band of each image and where it came from, and notes on what disagreed."""
    unlabelled = [layer for layer in layers if not (layer.name_band or layer.header_band)]
    given = list(options.bands or ()) if len(options.bands or ()) == len(unlabelled) else []
    conflicts = [
        layer
        for layer in layers
        if layer.name_band and layer.header_band
        if family(layer.name_band) != family(layer.header_band)
    ]
    trust = options.band_from or _whom_to_trust(layers, conflicts)
    bands = []
    for layer in layers:
        if layer.name_band and not (layer in conflicts and trust == "header"):
            bands.append((layer.name_band, "file name"))
        elif layer.header_band:
            bands.append((layer.header_band, layer.band_source))
        elif given:
            label = given.pop(0)
            bands.append((band_of_label(label, options) or label, "--bands"))
        else:
            bands.append((layer.label or UNKNOWN, layer.band_source or "nothing names it"))
    notes = [
        f"{base_name(layer.plane.url)} is named {layer.name_band} but its {layer.band_source} says "
        f"{layer.header_band}; the {trust} was believed (--band-from changes that)"
        for layer in conflicts
    ]
    return bands, notes


def _whom_to_trust(layers: list[LabelledPlane], conflicts: list[LabelledPlane]) -> str:
    """Whichever of names and headers tells the images apart; one header is often copied to all."""
    names, headers = {i.name_band for i in layers}, {i.header_band for i in layers}
    if not conflicts or len(names) == 1:
        return "header"
    if len(headers) < len(names):
        return "name"
    layer = conflicts[0]
    raise InputError(
        f"{layer.where}: the file name says band {layer.name_band} but {layer.band_source} says "
        f"{layer.header_band}. Choose with --band-from name or --band-from header."
    )
