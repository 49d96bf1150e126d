"""What a search is asked to do."""

import os
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from lensfinder.io.globbing import as_list
from lensfinder.options import Device, Keep, Until
from lensfinder.records import Options


def path_as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Path = Annotated[str, BeforeValidator(path_as_text)]
Paths = Annotated[tuple[str, ...], BeforeValidator(as_list)]


class SearchSettings(Options):
    """The options of `lensfinder.search` that concern finding, cutting and scoring objects."""

    inputs: Paths = Field(min_length=1)
    out: Path = Field(min_length=1)
    model: Path | None = None
    catalog: Paths = ()
    survey: Path | None = None
    reading: dict[str, Any] = {}
    until: Until = "candidates"
    keep: Keep = "all"
    screen: bool = True
    block_px: int | None = None
    workers: int | None = None
    device: Device = "auto"
    scheduler: str | None = None
    overwrite: bool = Field(default=False, exclude=True)
