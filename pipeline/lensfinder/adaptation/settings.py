"""What `adapt` is asked for."""

from typing import Any

from pydantic import Field, field_validator

from lensfinder.records import Options
from lensfinder.simulation.settings import band_list
from lensfinder_core.sim.injection import UNSEEN_SEED


class AdaptSettings(Options):
    """The options of `lensfinder adapt --help`."""

    bands: tuple[str, ...] | None = Field(min_length=1)
    examples: int = Field(ge=50, le=200_000)
    steps: int = Field(ge=1)
    psf_fwhm: float | None = Field(ge=0.02, le=5)
    seed: int = Field(ge=0, lt=UNSEEN_SEED)

    @field_validator("bands", mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        """VIS goes first, where `space` looks for its sharp band."""
        return None if given is None else sorted(band_list(given), key="vis".__ne__)
