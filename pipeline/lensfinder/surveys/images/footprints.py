"""Find the images that show one field in different bands, though their names do not say so."""

import logging
import re
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np

from lensfinder.errors import InputError, redact
from lensfinder.io.fits_headers import read_hdus
from lensfinder.surveys.images.file_names import parse_name
from lensfinder.surveys.images.grids import Grid
from lensfinder.surveys.images.hdu_roles import LabelledArray, label_arrays, preset_of
from lensfinder.surveys.options import SurveyOptions
from lensfinder_core.sky import depth_arcsec, vectors

# Footprints are the same if their corners agree to this share of their distance from the centre.
_TOLERANCE = 0.05
THREADS = 8

BandSet = frozenset[str]
NamedImages = dict[str, str | None]
"""The URLs of images that are named alike, each with the band that its name gives."""

log = logging.getLogger(__name__)


def same_fields(
    groups: list[NamedImages], options: SurveyOptions, *, cutouts: bool
) -> list[list[int]]:
    """The indices of groups that share a footprint and no band.

    No header is read where the names show that every two groups have a band in common.
    """
    if len(groups) < 2:
        return []
    if cutouts:
        # Their positions are often nominal, so their names must at least give their bands.
        groups = [group if all(group.values()) else {} for group in groups]
    bands, grids = _read(groups, partial(_images, options=options, cutouts=cutouts))
    if not grids:
        return []
    fields, apart = [], []
    for same, overlapping in _neighbourhoods(grids):
        # Of several sets of one field, those named alike but for their numbers belong together.
        same.sort(key=lambda n: re.sub(r"\d+", "", parse_name(min(groups[n]), options).tile))
        sets = _without_shared_bands(same, bands)
        # Cutouts with a band twice at one position are different objects with a nominal WCS.
        fields += sets if len(sets) == 1 or not cutouts else []
        held = frozenset().union(*(bands[n] for n in same))
        apart += [(same[0], n) for n in overlapping if held.isdisjoint(bands[n])]
    if apart and not cutouts:
        log.warning(
            "%s and %s overlap in different bands but have different footprints, so each is "
            "searched alone. To use both bands, give the files one name but for the band.",
            *(redact(min(groups[n])) for n in apart[0]),
        )
    return [sorted(field) for field in fields if len(field) > 1]


def _read(
    groups: list[NamedImages], images: Callable[[NamedImages], list[LabelledArray]]
) -> tuple[list[BandSet], dict[int, Grid]]:
    """The bands of each group, and the grids of those that another might add a band to."""

    def header_bands(index: int) -> BandSet:
        found = [image.header_band or image.name_band for image in images(groups[index])]
        return frozenset(filter(None, found))

    def grid(index: int) -> Grid | None:
        with suppress(InputError):
            return next(filter(None, (image.grid() for image in images(groups[index]))), None)
        return None

    bands = [frozenset(filter(None, group.values())) for group in groups]
    unnamed = [index for index, group in enumerate(groups) if not all(group.values())]
    # The readers change the warning filters, which threads would not restore in order.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(THREADS) as pool:
        for index, found in zip(unnamed, pool.map(header_bands, unnamed), strict=True):
            bands[index] = found
        kinds = set(filter(None, bands))
        lacking = {kind for kind in kinds if any(map(kind.isdisjoint, kinds))}
        wanted = [index for index, kind in enumerate(bands) if kind in lacking]
        grids = zip(wanted, pool.map(grid, wanted), strict=True)
        return bands, {index: found for index, found in grids if found}


def _images(group: NamedImages, options: SurveyOptions, cutouts: bool) -> list[LabelledArray]:
    """Nothing for files that cannot be read: that is reported when their tile is."""
    with suppress(InputError):
        headers = {url: read_hdus(url) for url in group}
        options = options.over(preset_of(headers, options))
        arrays = (label_arrays(*file, options, cutouts=cutouts)[0] for file in headers.items())
        return [array for found in arrays for array in found if array.role == "image"]
    return []


def _neighbourhoods(grids: dict[int, Grid]) -> Iterator[tuple[list[int], list[int]]]:
    """Each set of grids with one footprint, and the other grids that are centred within it."""
    from scipy.spatial import KDTree

    indices, left = list(grids), set(grids)
    centres = vectors(*np.transpose([grid.centre for grid in grids.values()]))
    tree = KDTree(centres)
    for (index, grid), centre in zip(grids.items(), centres, strict=True):
        if index in left:
            near = np.sort(tree.query_ball_point(centre, np.radians(grid.radius_deg)))
            inside = [indices[n] for n in near[depth_arcsec(centres[near], grid.corners) > 0]]
            same = [n for n in inside if n in left and coincide(grid, grids[n])] or [index]
            left.difference_update(same)
            yield same, inside


def coincide(a: Grid, b: Grid) -> bool:
    ours, theirs = (vectors(*np.transpose(grid.corners)) for grid in (a, b))
    apart = np.linalg.norm(ours[:, None] - theirs, axis=2).min(axis=1).max()
    # Cutout services round each band's box to its own pixels.
    rounding_deg = 2 * max(a.pixel_scale_arcsec, b.pixel_scale_arcsec) / 3600
    return bool(np.degrees(apart) < _TOLERANCE * a.radius_deg + rounding_deg)


def _without_shared_bands(indices: list[int], bands: list[BandSet]) -> list[list[int]]:
    """Put each group in the latest set that lacks its bands."""
    sets: list[tuple[list[int], set[str]]] = []
    for index in indices:
        home = next((pair for pair in reversed(sets) if pair[1].isdisjoint(bands[index])), None)
        if home is None:
            sets.append(home := ([], set()))
        home[0].append(index)
        home[1].update(bands[index])
    return [members for members, _ in sets]
