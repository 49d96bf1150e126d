"""What a committee is trained on: the simulator's endless stream, or a stored set of stamps."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from lensfinder.io.files import Folder
from lensfinder.storage.labelled import LabelledSet, pixel_scale_range
from lensfinder.storage.stamp_store import CHUNK_STAMPS
from lensfinder.surveys.measuring import arrange_bands
from lensfinder.training.galaxy_pictures import load_pictures
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import Simulator
from lensfinder_core.training.curriculum import TRAINING_INSTRUMENTS, colour_round, simulated_round
from lensfinder_core.training.pool import Batch, DataSource
from lensfinder_core.training.recipes import Recipe
from lensfinder_core.training.samplers import Rows, window

_SHIPPED: dict[str, dict[str, Any]] = {
    "space": {
        "description": "Euclid VIS, alone or with Y, J and H. An HST or JWST band serves as VIS.",
        "pixel_scale_range_arcsec": (0.01, 0.16),
        "psf_fwhm_range_arcsec": (0.05, 0.3),
    },
    "ground": {
        "description": "Any of u, g, r, i, z and y from the ground: KiDS, DES, HSC, Legacy, Rubin.",
        "pixel_scale_range_arcsec": (0.1, 0.45),
        "psf_fwhm_range_arcsec": (0.45, 1.7),
    },
}
_HELD_OUT_LENS_FRACTION = 0.1
# The paper's 3,000 of 20,000.
_HELD_OUT_FRACTION = 0.15

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SimulatedStamps:
    """Fresh stamps for every round of every member. `galaxies` holds any prepared pictures."""

    name: str
    recipe: Recipe
    galaxies: Folder | None = None

    @property
    def bands(self) -> tuple[str, ...]:
        return TRAINING_INSTRUMENTS[self.name].bands

    def training_stamps(self) -> int:
        return self.recipe.stamps

    def source(self, member: int, device: str) -> DataSource:
        instrument, seed = TRAINING_INSTRUMENTS[self.name], self.recipe.seed
        if self.recipe.colours_only and member < self.recipe.members:
            return partial(colour_round, instrument, member, seed=seed, device=device)
        return self._rounds(member, device)

    def screen_source(self, device: str) -> DataSource:
        return self._rounds(self.recipe.members + 1, device, mostly_faint=True)

    def _rounds(self, member: int, device: str, *, mostly_faint: bool = False) -> DataSource:
        pictures = cache(lambda: load_pictures(self.galaxies).to(device) if self.galaxies else None)
        return lambda round_, count: simulated_round(
            TRAINING_INSTRUMENTS[self.name], member, round_, count, seed=self.recipe.seed,
            device=device, pictures=pictures(), mostly_faint=mostly_faint,
        )  # fmt: skip

    def held_out(self, device: str, most: int | None = None) -> Iterator[Batch]:
        instrument = replace(TRAINING_INSTRUMENTS[self.name], drops_bands=False)
        population = Population(lens_fraction=0.5 if most else _HELD_OUT_LENS_FRACTION)
        simulator = Simulator(instrument, population, self.recipe.seed, device)
        for stamps in simulator.batches(min(most or self.recipe.held_out, self.recipe.held_out)):
            yield stamps.pixels, stamps.truth

    def lacks_bands(self) -> bool:
        return True

    def manifest_fields(self) -> dict[str, Any]:
        scale = TRAINING_INSTRUMENTS[self.name].pixel_scale_arcsec
        return {"name": self.name, "pixel_scale_arcsec": scale, **_SHIPPED[self.name]}


@dataclass(frozen=True)
class StoredStamps:
    """A labelled set, which a worker opens by its URL. Of `bands`, it holds `stored_bands`."""

    url: str
    stored_bands: tuple[str, ...]
    bands: tuple[str, ...]
    recipe: Recipe

    def training_stamps(self) -> int:
        return len(self._open()[2])

    def source(self, member: int, device: str) -> DataSource:
        labelled, _, trained = self._open()
        classes = [np.intersect1d(rows, trained) for rows in labelled.classes()]

        def batches(round_: int, count: int) -> Iterator[Batch]:
            seed = (self.recipe.seed, member, 0)
            rows = window(classes, round_, count, seed=seed, block=CHUNK_STAMPS)
            return self._read(labelled, rows)

        return batches

    def held_out(self, device: str, most: int | None = None) -> Iterator[Batch]:
        labelled, kept, _ = self._open()
        classes = [np.intersect1d(rows, kept)[: most and most // 2] for rows in labelled.classes()]
        return self._read(labelled, np.concatenate(classes))

    def lacks_bands(self) -> bool:
        return bool(next(self.held_out("cpu"))[0].isnan().flatten(2).all(2).any())

    def manifest_fields(self) -> dict[str, Any]:
        labelled, _, trained = self._open()
        # As the set records them, or else the widths that its pixels sample.
        usual = labelled.pixel_scale_arcsec * np.array([1.0, 7.0])
        widths = labelled.truth.get("psf_fwhm_arcsec", usual)
        return {
            "name": "trained",
            "description": f"Trained on {len(trained):,} labelled stamps.",
            "pixel_scale_arcsec": labelled.pixel_scale_arcsec,
            "pixel_scale_range_arcsec": pixel_scale_range(labelled.pixel_scale_arcsec),
            "psf_fwhm_range_arcsec": [round(float(f(widths)), 3) for f in (np.nanmin, np.nanmax)],
        }

    def _read(self, labelled: LabelledSet, rows: Rows) -> Iterator[Batch]:
        stored, wanted = ([b.lower() for b in each] for each in (self.stored_bands, self.bands))
        for pixels, truth in labelled.batches(rows):
            yield torch.from_numpy(arrange_bands(pixels, stored, wanted)), truth

    def _open(self) -> tuple[LabelledSet, Rows, Rows]:
        labelled = LabelledSet(self.url, self.stored_bands)
        return labelled, *split(labelled, self.recipe.held_out)


Dataset = SimulatedStamps | StoredStamps


def split(labelled: LabelledSet, most_held_out: int) -> tuple[Rows, Rows]:
    """The rows held out, which are a fixed random part of each class, and those that train."""
    lenses, others = map(np.random.default_rng(0).permutation, labelled.classes())
    count = min(most_held_out, round(_HELD_OUT_FRACTION * len(labelled)))
    of_lenses = min(max(round(count * len(lenses) / len(labelled)), 1), count - 1)
    kept = np.sort(np.concatenate([lenses[:of_lenses], others[: count - of_lenses]]))
    return kept, np.setdiff1d(np.arange(len(labelled)), kept)
