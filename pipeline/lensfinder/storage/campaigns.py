"""Grading campaigns on disk: what was drawn, and in which order it is shown. None is changed."""

import io
import time
from dataclasses import dataclass
from typing import Literal
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from lensfinder.errors import DamagedRunError
from lensfinder.io.files import from_parquet, to_parquet
from lensfinder.records import Record
from lensfinder.storage.run_folder import RunFolder
from lensfinder.surveys.measuring import SurveyStamps

FOLDER = "grades/campaigns"


class Item(Record):
    """One showing of an object or of a planted lens. Graders see only its `key`."""

    key: str
    kind: Literal["object", "repeat", "planted"]
    index: int
    """Among the campaign's objects, or among its planted lenses."""
    id: str | None = None
    tile: str | None = None
    """Of a planted lens."""


class Campaign(Record):
    format_version: Literal[1] = 1
    name: str
    scores_fingerprint: str
    """The sample is a fair one only of these scores."""
    sample: int
    planted: int
    items: list[Item]


@dataclass(frozen=True)
class Drawn:
    """A campaign with its objects' rows and the stamps of its planted lenses."""

    campaign: Campaign
    rows: pa.Table
    planted: SurveyStamps | None


def new_name() -> str:
    return f"{time.time_ns():020d}"


def write_campaign(run: RunFolder, drawn: Drawn) -> None:
    folder, name = run.folder / FOLDER, drawn.campaign.name
    if drawn.planted:
        np.savez_compressed(sink := io.BytesIO(), **vars(drawn.planted))
        folder.write(f"{name}.npz", sink.getvalue())
    folder.write(f"{name}.parquet", to_parquet(drawn.rows))
    folder.write(f"{name}.json", drawn.campaign.model_dump_json() + "\n")


def read_campaigns(run: RunFolder) -> list[Campaign]:
    """Oldest first, whatever scores they were drawn from."""
    folder, campaigns = run.folder / FOLDER, []
    for name in sorted(name for name in folder.names() if name.endswith(".json")):
        try:
            campaigns.append(Campaign.model_validate_json(folder.read(name)))
        except ValidationError as error:
            raise _damaged(run, name) from error
    return campaigns


def read_drawn(run: RunFolder, campaign: Campaign) -> Drawn:
    folder, planted = run.folder / FOLDER, None
    try:
        rows = from_parquet(folder.read(f"{campaign.name}.parquet"))
        if campaign.planted:
            planted = SurveyStamps(**np.load(io.BytesIO(folder.read(f"{campaign.name}.npz"))))
    except (FileNotFoundError, ValueError, BadZipFile) as error:
        raise _damaged(run, f"{campaign.name}.*") from error
    return Drawn(campaign, rows, planted)


def _damaged(run: RunFolder, name: str) -> DamagedRunError:
    return DamagedRunError(
        f"{run.folder}/{FOLDER}/{name} no longer holds a campaign. Restore it from a copy, or "
        "move it out of the folder to go on without it."
    )
