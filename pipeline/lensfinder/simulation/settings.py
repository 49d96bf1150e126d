"""What `simulate` is asked for, and the simulator that draws it."""

import math
from dataclasses import replace
from typing import Any, Literal, Self

import torch
from pydantic import field_validator, model_validator

from lensfinder.errors import InputError
from lensfinder.options import InstrumentName, split_words
from lensfinder.records import Options
from lensfinder_core.sim import unfamiliar
from lensfinder_core.sim.canvas import flux_of
from lensfinder_core.sim.challenge import ChallengeSimulator
from lensfinder_core.sim.challenge_presets import PRESETS
from lensfinder_core.sim.colours import WAVELENGTHS_NM
from lensfinder_core.sim.injection import UNSEEN_SEED
from lensfinder_core.sim.instruments import INSTRUMENTS, Instrument
from lensfinder_core.sim.mock import MockSky, typical
from lensfinder_core.sim.optics import Psf
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import Simulator

SURVEY_LENS_FRACTION = 0.03
ONLY_FOR = {
    "stamps": ("count",),
    "survey": ("tiles", "tile_px", "overlap_px", "psf_axis_ratio", "noise_correlation"),
}


class SimulationSettings(Options):
    """The options of `lensfinder simulate --help`."""

    kind: Literal["stamps", "survey"] = "stamps"
    instrument: InstrumentName = "ground"
    bands: tuple[str, ...] | None = None
    population: Literal["training", "unfamiliar"] = "training"
    lens_fraction: float | None = None
    psf_fwhm: float | None = None
    depth: float | None = None
    seed: int = 0
    count: int = 1000
    tiles: int = 4
    tile_px: int = 1500
    overlap_px: int = 120
    psf_axis_ratio: float = 1.0
    noise_correlation: float = 0.4

    @field_validator("bands", mode="before")
    @classmethod
    def _known_bands(cls, given: Any) -> Any:
        if given is None:
            return None
        bands = band_list(given)
        if not bands or set(bands) - set(WAVELENGTHS_NM):
            raise ValueError(f"got {given!r}, and expected some of {', '.join(WAVELENGTHS_NM)}")
        return bands

    @model_validator(mode="after")
    def _tiles_advance(self) -> Self:
        if self.overlap_px > self.tile_px // 2:
            raise ValueError("--overlap-px may be half of --tile-px at most")
        return self

    @model_validator(mode="after")
    def _presets_are_fixed(self) -> Self:
        changed = self.bands or self.psf_fwhm or self.depth or self.population != "training"
        if self.instrument in PRESETS and (changed or self.kind != "stamps"):
            raise ValueError(
                f"--instrument {self.instrument} gives stamps as the challenge has them, and takes "
                "only --count, --lens-fraction and --seed"
            )
        return self

    @classmethod
    def checked(cls, **options: Any) -> Self:
        """From options in which None asks for the default."""
        given = {name: value for name, value in options.items() if value is not None}
        settings = super().checked(**given)
        for kind, names in ONLY_FOR.items():
            if kind != settings.kind and (stray := [name for name in names if name in given]):
                option = stray[0].replace("_", "-")
                raise InputError(f"--{option} applies only with --kind {kind}.")
        return settings

    def observatory(self) -> Instrument:
        """The named instrument, with the bands, PSF and depth that were asked for."""
        usual = INSTRUMENTS[self.instrument]
        bands, shallower = self.bands or usual.bands, usual.shallower_mag
        offsets = dict(zip(usual.bands, shallower, strict=True))
        return replace(
            usual,
            bands=bands,
            shallower_mag=tuple(offsets.get(band, 1.0) for band in bands),
            psf_fwhm_arcsec=(self.psf_fwhm,) * 2 if self.psf_fwhm else usual.psf_fwhm_arcsec,
            depth_mag=(self.depth,) * 2 if self.depth else usual.depth_mag,
            drops_bands=usual.drops_bands and not self.bands,
        )

    def simulator(self) -> Simulator | ChallengeSimulator:
        if preset := PRESETS.get(self.instrument):
            if self.lens_fraction is not None:
                preset = replace(preset, lens_fraction=self.lens_fraction)
            return ChallengeSimulator(preset, UNSEEN_SEED + self.seed)
        population = self._population(Population().lens_fraction)
        return Simulator(self.observatory(), population, UNSEEN_SEED + self.seed)

    def sky(self) -> MockSky:
        """Observed in the middle of the instrument's ranges, and a little sharper in the red."""
        instrument = self.observatory()
        wavelengths = instrument.canvas(1).wavelengths_nm
        fwhm, slope = typical(instrument.psf_fwhm_arcsec), typical(instrument.psf_slope)
        middle_nm = math.prod(wavelengths) ** (1 / len(wavelengths))
        stretch = (1 - self.psf_axis_ratio**2) / (1 + self.psf_axis_ratio**2)
        depths = typical(instrument.depth_mag) - torch.tensor(instrument.shallower_mag)
        return MockSky(
            instrument,
            psfs=tuple(
                Psf(fwhm * (nm / middle_nm) ** -0.2, slope, 0.6 * stretch, 0.8 * stretch)
                for nm in wavelengths
            ),
            noise=tuple(flux_of(depths).tolist()),
            population=self._population(SURVEY_LENS_FRACTION),
            noise_correlation_px=self.noise_correlation,
            unfamiliar_share=unfamiliar.SHARE * (self.population == "unfamiliar"),
            seed=self.seed,
        )

    def _population(self, usual_lens_fraction: float) -> Population:
        fraction = usual_lens_fraction if self.lens_fraction is None else self.lens_fraction
        base = unfamiliar.POPULATION if self.population == "unfamiliar" else Population()
        return replace(base, lens_fraction=fraction)


def band_list(given: Any) -> tuple[str, ...]:
    """Distinct lower-case names, from "g,r,i" or a sequence."""
    return tuple(dict.fromkeys(word.lower() for word in split_words(given)))
