"""The model card: what a committee is for, how it was made and how it scores, from its bundle."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lensfinder.bundles.bundle import Bundle, ScreenRecord, null_key
from lensfinder_core.training.held_out import CLEAR_SNR, Bands, held_out_metrics, is_clear
from lensfinder_core.training.pool import Columns

CARD = "README.md"


def held_out_arrays(
    scores: dict[Bands, NDArray[np.float32]], truth: Columns
) -> dict[str, NDArray[Any]]:
    """Scores by band set, as a bundle stores them. Clear lenses are judged in all the bands."""
    arrays: dict[str, NDArray[Any]] = {"lens/clear": is_clear(truth)[truth["is_lens"]]}
    for bands, values in scores.items():
        arrays[null_key(bands)] = values[~truth["is_lens"]]
        arrays[lens_key(bands)] = values[truth["is_lens"]]
    return arrays


def write_card(bundle: Bundle) -> None:
    manifest = bundle.manifest
    recipe, source = manifest.recipe["committee"], manifest.recipe["stamps"]["source"]
    pixels, psf = manifest.pixel_scale_range_arcsec, manifest.psf_fwhm_range_arcsec
    weights = sum(array.size for array in bundle.arrays("committee").values())
    kinds = Counter(spec.architecture for spec in manifest.committee)
    committee = " and ".join(f"{count} {name}" for name, count in kinds.items())
    lines = [
        f"# The `{manifest.name}` model",
        "",
        f"{manifest.description} `lensfinder train` wrote this page.",
        "",
        "| | |",
        "|---|---|",
        f"| Bands | {', '.join(manifest.bands)} |",
        f'| Pixels | {manifest.pixel_scale_arcsec:g}", from {pixels[0]:g}" to {pixels[1]:g}" |',
        f'| PSF FWHM | {psf[0]:g}" to {psf[1]:g}" |',
        f"| Committee | {committee}, {weights:,} weights in all |",
        f"| Screen | {_screen(manifest.screen)} |",
        f"| Trained on | the {source}{_galaxies(manifest.recipe['stamps'])} |",
        *_start(manifest.recipe.get("start")),
        f"| Training | {_schedule(recipe)}; seed {recipe['seed']} |",
        f"| Recipe | `{manifest.recipe['command']}` |",
        f"| Fingerprint | `{bundle.fingerprint()}` |",
        "",
        f"## Scores on held-out stamps from the {source}",
        "",
        *_score_table(bundle),
        "",
        "Intervals are 95%, by bootstrap. Where the truth is known, a clear lens has arc S/N over",
        f"{CLEAR_SNR:g} in all bands together and an Einstein radius over the PSF's FWHM.",
        "",
        "## Limits",
        "",
        "A high score marks a candidate for a person to look at. `probability` reflects the share",
        "of lenses in training, which is far above the sky's. The figures above do not carry over",
        "to another survey: take false-positive rates from the survey itself.",
    ]
    bundle.folder.write(CARD, "\n".join(lines) + "\n")


def _start(start: dict[str, str] | None) -> list[str]:
    return (
        [f"| Started from | `{start['name']}`, fingerprint `{start['weights']}` |"] if start else []
    )


def _galaxies(stamps: dict[str, Any]) -> str:
    given = stamps.get("galaxies")
    return f", with {given['count']:,} pictures of real galaxies" if given else ""


def _screen(screen: ScreenRecord | None) -> str:
    return f"set to pass lenses that score {screen.guards_above:.1f} or more" if screen else "none"


def _schedule(recipe: dict[str, Any]) -> str:
    if recipe["epochs"]:
        return (
            f"the {recipe['name']} recipe, for each member {recipe['epochs']:g} epochs in batches "
            f"of {recipe['batch_size']}"
        )
    return (
        f"{recipe['shared_rounds']} shared rounds, then for each member {recipe['member_rounds']}, "
        f"of {recipe['steps']:,} batches of {recipe['batch_size']} from {recipe['stamps']:,} stamps"
    )


def _score_table(bundle: Bundle) -> list[str]:
    arrays, rows, names = bundle.arrays("held_out"), [], []
    for key in sorted(key for key in arrays if key.startswith(null_key([]))):
        bands = tuple(key.removeprefix(null_key([])).split("+"))
        null, lenses = arrays[key], arrays[lens_key(bands)]
        for label, scores in (("all", lenses), ("clear", lenses[arrays["lens/clear"]])):
            if len(scores):
                found = held_out_metrics(scores, null)
                names = list(found)
                cells = [", ".join(bands), f"{len(scores):,} {label}", f"{len(null):,}"]
                rows.append([*cells, *map(str, found.values())])
    header = ["bands", "lenses", "non-lenses", *names]
    return [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]


def lens_key(bands: Bands) -> str:
    return "lens/" + "+".join(bands)
