"""What an adaptation did and found, in words: for the terminal and for the model's card."""

from typing import Any

import numpy as np

from lensfinder.adaptation.sample import Sample
from lensfinder.bundles.bundle import Manifest
from lensfinder_core.sim.canvas import ZERO_POINT

ADVICE = {
    "better": "The adapted model is better: it misses clearly fewer lenses, painted or not.",
    "no better": "The adapted model is no better, within the errors. Keep to {base}.",
    "worse": "The adapted model is worse: it misses clearly more lenses of a kind. Keep to {base}.",
}


def conditions(sample: Sample) -> dict[str, dict[str, float | None]]:
    """Each band's median PSF and depth. The depth is None without a zero point."""
    observed, bands = sample.observed(), {}
    for index, band in enumerate(sample.bands):
        depths = [
            ZERO_POINT - 2.5 * np.log10(o.noise[index]) for o in observed if o.calibrated[index]
        ]
        bands[band] = {
            "psf_fwhm_arcsec": float(np.median([o.psfs[index].fwhm_arcsec for o in observed])),
            "psf_axis_ratio": float(np.median([o.psfs[index].axis_ratio for o in observed])),
            "depth_mag": float(np.median(depths)) if depths else None,
        }
    return bands


def condition_lines(bands: dict[str, dict[str, Any]]) -> list[str]:
    return [
        f'{band}: PSF {seen["psf_fwhm_arcsec"]:.2f}" wide, '
        f"axis ratio {seen['psf_axis_ratio']:.2f}; "
        + (
            f"one sigma in a pixel is {seen['depth_mag']:.1f} mag"
            if seen["depth_mag"]
            else "no usable zero point, so a typical depth is assumed"
        )
        for band, seen in bands.items()
    ]


def result_lines(record: dict[str, Any]) -> list[str]:
    """`record` is an adapted manifest's `recipe["adaptation"]`."""
    trial, radii = record["trial"], record["radii"]
    return [
        f"Lenses missed, at thresholds from {trial[0]['null_size']:,} held-out objects:",
        "",
        "| lenses | count | rate | before | after | change, 95% interval |",
        "|---|---|---|---|---|---|",
        *(
            f"| {row['lenses']} | {row['count']:,} | {row['rate']:g} | {row['missed_before']:.1%} "
            f"| {row['missed_after']:.1%} | {row['change_low']:+.1%} to {row['change_high']:+.1%} |"
            for row in trial
        ),
        "",
        ADVICE[record["verdict"]].format(base=record["base"]),
        "Painted lenses are like those that it was trained on, so real ones may gain nothing.",
        f"Einstein radii were {'' if radii['accepted'] else 'not '}adapted: {radii['reason']}.",
    ]


def model_card(manifest: Manifest) -> str:
    record = manifest.recipe["adaptation"]
    lines = [
        f"# {manifest.name}",
        "",
        f"{manifest.description} It reads {', '.join(manifest.bands)} at "
        f'{manifest.pixel_scale_arcsec:g}" a pixel, and is meant for this survey only.',
        "",
        "## The survey",
        "",
        *(f"- {line}" for line in condition_lines(record["conditions"])),
        "",
        "## Training",
        "",
        *(f"- {count:,} {name}" for name, count in record["examples"].items() if count),
        "",
        f"The {record['set_aside']:,} objects of the training regions are flagged in any later "
        "search, and left out of its null. The settings are in manifest.json.",
        "",
        "## Before and after",
        "",
        *result_lines(record),
    ]
    return "\n".join(lines) + "\n"
