"""The lenses of the challenge's label tables, and of our imitation of it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.table import Table

from lensfinder_core.sim.challenge import ChallengeSimulator
from lensfinder_core.sim.challenge_presets import PRESETS

FOLDERS = {"challenge-space": "space_based", "challenge-ground": "ground_based"}
COLUMNS = ("theta_e_arcsec", "lensed_pixels", "lensed_flux_sigma")


def challenge_lenses(real_data, name):
    table = Table.read(Path(real_data) / "bologna" / FOLDERS[name] / "classifications.csv")
    table = table[table["is_lens"] == 1]
    radius = np.degrees(np.sqrt(table["Einstein_area"] / np.pi)) * 3600
    values = radius, table["numb_pix_lensed_image"], table["flux_lensed_image_in_sigma"]
    return dict(zip(COLUMNS, map(np.asarray, values), strict=True))


def simulated_lenses(name, count):
    simulator = ChallengeSimulator(replace(PRESETS[name], lens_fraction=1.0), seed=5)
    truths = [stamps.truth for stamps in simulator.batches(count, size=32)]
    return {column: np.concatenate([truth[column] for truth in truths]) for column in COLUMNS}
