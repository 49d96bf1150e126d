"""Every setting that changes how pixels and objects are read."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StringConstraints

from lensfinder.records import Record

Role = Literal["image", "rms", "variance", "weight", "mask", "ignore"]


def _as_list(value: Any) -> Any:
    """Take one value, or names with commas between, where a list is expected."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int | float) else value


def _compiled(pattern: str) -> str:
    try:
        groups = set(re.compile(pattern).groupindex)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from error
    if "tile" not in groups or groups - {"tile", "band", "role"}:
        raise ValueError("needs a group (?P<tile>...) and may have groups band and role")
    return pattern


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Texts = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Bits = Annotated[tuple[Annotated[int, Field(ge=0, le=63)] | str, ...], BeforeValidator(_as_list)]
Positive = Annotated[float, Field(gt=0)]
Pattern = Annotated[str, AfterValidator(_compiled)]


class Conventions(Record):
    """What a survey's files mean. A preset states these, and so can a survey.toml."""

    model_config = ConfigDict(allow_inf_nan=False)

    file_patterns: tuple[Pattern, ...] | None = Field(
        default=None,
        description="Regular expressions for file names, with groups tile, band and role.",
    )
    roles: dict[str, Role] | None = Field(
        default=None,
        description="What a word in a file or HDU name stands for, such as wt = 'weight'.",
    )
    band_keywords: Names | None = Field(
        default=None, description="Header keywords that name the band."
    )
    band_names: dict[str, str] | None = Field(
        default=None, description="The band that each of the survey's own labels stands for."
    )
    sharp_bands: Names | None = Field(
        default=None, description="The only bands that have the resolution of a space telescope."
    )
    detection_band: str | None = Field(
        default=None, description="The band in which to detect sources."
    )
    mask_bits: Bits | dict[str, Bits] | None = Field(
        default=None,
        description="Mask bits, by number from 0 or by name, that make a pixel invalid.",
    )
    blank_value: float | None = Field(default=None, description="A pixel value that means no data.")
    zero_point_keywords: Names | None = Field(
        default=None,
        description="Header keywords that give the AB zero point; the first found counts.",
    )
    zero_point: float | dict[str, float] | None = Field(
        default=None, description="The AB zero point, for all bands or for each."
    )
    id_column: Names | None = Field(
        default=None, description="The catalog's id column; 'a+b' joins two columns."
    )
    ra_column: Names | None = Field(
        default=None, description="The catalog's right ascension column."
    )
    dec_column: Names | None = Field(default=None, description="The catalog's declination column.")
    mag_column: Names | None = Field(default=None, description="The catalog's AB magnitude column.")
    flux_column: Names | None = Field(
        default=None, description="A flux column, if it has no magnitude."
    )
    flux_zero_point: float | None = Field(
        default=None, description="The AB zero point of that flux."
    )
    size_column: Names | None = Field(
        default=None, description="The catalog's radius column, in arcsec."
    )
    star_column: Names | None = Field(
        default=None, description="The catalog's column that tells stars."
    )
    star_values: Annotated[tuple[float | str, ...], BeforeValidator(_as_list)] | None = Field(
        default=None,
        description="Its values for stars. Without this, anything above 0.9 is a star.",
    )
    primary_column: Names | None = Field(
        default=None, description="The catalog's column that is false for copies in tile overlaps."
    )


class SurveyOptions(Conventions):
    """The user's choices. What is left unset comes from the preset of each tile."""

    survey: Annotated[str, StringConstraints(to_lower=True, min_length=1)] | None = Field(
        default=None, description="The preset; recognised from the files if unset."
    )
    pixel_scale_arcsec: Positive | None = Field(
        default=None, description="The pixel scale of images that have no WCS."
    )
    bands: Names | None = Field(
        default=None, description="The bands of a cube's planes, or of unlabelled images, in order."
    )
    band_from: Literal["name", "header"] | None = Field(
        default=None,
        description="Which to believe when a file's name and header give different bands.",
    )
    use_bands: Names | None = Field(default=None, description="Use these bands and no others.")
    hdu: int | str | None = Field(
        default=None, description="The number or name of the HDU that holds the image."
    )
    detection_sigma: Annotated[float, Field(ge=3)] = Field(
        default=7.0, description="How far a smoothed peak must rise above the noise."
    )
    min_mag: float | None = Field(default=None, description="Drop objects brighter than this.")
    max_mag: float | None = Field(default=None, description="Drop objects fainter than this.")
    min_size_arcsec: Positive | None = Field(
        default=None, description="Drop objects smaller than this."
    )
    max_size_arcsec: Positive | None = Field(
        default=None, description="Drop objects larger than this."
    )
    drop_stars: bool = Field(default=False, description="Drop point sources.")
    where: str | None = Field(
        default=None, description="A condition on the catalog's columns, such as 'Z_B > 0.2'."
    )
    keep_columns: Names | None = Field(
        default=None, description="The catalog's columns to carry into the results."
    )

    @property
    def cuts_on_mag(self) -> bool:
        return self.min_mag is not None or self.max_mag is not None

    @property
    def cuts_on_size(self) -> bool:
        return self.min_size_arcsec is not None or self.max_size_arcsec is not None

    def over(self, preset: Conventions) -> Self:
        """These options with their gaps filled from `preset`."""
        gaps = [name for name in Conventions.model_fields if getattr(self, name) is None]
        if self.star_column is not None and "star_values" in gaps:
            gaps.remove("star_values")
        filled = {name: getattr(preset, name) for name in gaps}
        filled["roles"] = {**(preset.roles or {}), **(self.roles or {})}
        return self.model_copy(update=filled)


# In a survey.toml and in `SurveyOptions`, these options carry their unit in their name.
SETTING_NAMES = {name: f"{name}_arcsec" for name in ("pixel_scale", "min_size", "max_size")}
