"""The conventions of known surveys: one TOML file each, in this folder."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import Field

from lensfinder.errors import InputError
from lensfinder.surveys.options import Conventions

GENERIC = "generic"


class SurveyPreset(Conventions):
    """A survey's conventions, and the signs that a file is one of its own."""

    name: str
    title: str
    # Regular expressions: one for the file name, and one for each of some header keywords.
    name_sign: str | None = None
    header_signs: dict[str, str] = Field(default_factory=dict)
    # Signs of an instrument yield to signs of a survey that used it.
    instrument_only: bool = False


@cache
def presets() -> dict[str, SurveyPreset]:
    found = [
        SurveyPreset(name=file.name.removesuffix(".toml"), **tomllib.loads(file.read_text("utf-8")))
        for file in files(__name__).iterdir()
        if file.name.endswith(".toml")
    ]
    return {p.name: p for p in sorted(found, key=lambda p: (p.instrument_only, p.name))}


def preset_named(name: str) -> SurveyPreset:
    if name.lower() not in presets():
        raise InputError(
            f"There is no survey preset {name!r}. Choose one of {', '.join(sorted(presets()))}, "
            "or leave it out and describe your survey in a survey.toml."
        )
    return presets()[name.lower()]


def recognise(file_name: str, header: Mapping[str, Any]) -> SurveyPreset:
    """The preset that a file's name points to, or failing that its header."""
    for preset in presets().values():
        if preset.name_sign and re.search(preset.name_sign, file_name, re.IGNORECASE):
            return preset
    for preset in presets().values():
        for keyword, sign in preset.header_signs.items():
            if keyword in header and re.search(sign, str(header[keyword]), re.IGNORECASE):
                return preset
    return presets()[GENERIC]
