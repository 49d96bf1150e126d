"""Settle the band of each image of a tile, where file names and headers may disagree."""

from lensfinder.errors import InputError
from lensfinder.io.globbing import base_name
from lensfinder.surveys.images.bands import UNKNOWN, band_of_label, family
from lensfinder.surveys.images.hdu_roles import LabelledArray
from lensfinder.surveys.options import SurveyOptions


def settle_bands(
    arrays: list[LabelledArray], options: SurveyOptions
) -> tuple[list[tuple[str, str]], list[str]]:
    """The band of each image and where it came from, and notes on what disagreed."""
    # One header is often copied to every HDU of a file, and then --bands has the last word.
    copied = len(arrays) > 1 and len({(a.plane.url, a.header_band) for a in arrays}) == 1
    if copied and len(options.bands or ()) == len(arrays):
        return [(band_of_label(b, options) or b, "--bands") for b in options.bands or ()], []
    unlabelled = [array for array in arrays if not (array.name_band or array.header_band)]
    given = list(options.bands or ()) if len(options.bands or ()) == len(unlabelled) else []
    conflicts = [
        array
        for array in arrays
        if array.name_band and array.header_band
        if family(array.name_band) != family(array.header_band)
    ]
    trust = options.band_from or _whom_to_trust(arrays, conflicts)
    bands = []
    for array in arrays:
        if array.name_band and not (array in conflicts and trust == "header"):
            bands.append((array.name_band, "file name"))
        elif array.header_band:
            bands.append((array.header_band, array.band_source))
        elif given:
            label = given.pop(0)
            bands.append((band_of_label(label, options) or label, "--bands"))
        else:
            bands.append((array.label or UNKNOWN, array.band_source or "nothing names it"))
    notes = [
        f"{base_name(array.plane.url)} is named {array.name_band} but its {array.band_source} says "
        f"{array.header_band}; the {trust} was believed (--band-from changes that)"
        for array in conflicts
    ]
    return bands, notes


def _whom_to_trust(arrays: list[LabelledArray], conflicts: list[LabelledArray]) -> str:
    """Whichever of names and headers tells the images apart; one header is often copied to all."""
    names, headers = {i.name_band for i in arrays}, {i.header_band for i in arrays}
    if not conflicts or len(names) == 1:
        return "header"
    if len(headers) < len(names):
        return "name"
    array = conflicts[0]
    raise InputError(
        f"{array.where}: the file name says band {array.name_band} but {array.band_source} says "
        f"{array.header_band}. Choose with --band-from name or --band-from header."
    )
