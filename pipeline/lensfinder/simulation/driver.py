"""Write a simulation into a folder, in place of the last one."""

from contextlib import suppress

import pyarrow as pa
from pydantic import ValidationError

from lensfinder.io.outputs import Outputs
from lensfinder.simulation.mock_survey import survey_files, write_survey
from lensfinder.simulation.settings import SimulationSettings
from lensfinder.storage import labelled

SIMULATION_RECORD = "simulation.json"
STAMP_FOLDER = f"{labelled.NAME}/"


def write_simulation(outputs: Outputs, settings: SimulationSettings) -> pa.Table:
    """Returns the truth table."""
    _clear(outputs, settings)
    return (_write_stamps if settings.kind == "stamps" else write_survey)(outputs, settings)


def _clear(outputs: Outputs, settings: SimulationSettings) -> None:
    """Remove the last simulation's files and record this one, or refuse before touching any."""
    names = _names(settings)
    with suppress(OSError, ValidationError):
        earlier = SimulationSettings.model_validate_json(outputs.folder.read(SIMULATION_RECORD))
        # Every setting has a default, so another program's file could pass for a record.
        names += _names(earlier) * ({"kind", "tile_px"} <= earlier.model_fields_set)
    outputs.check([SIMULATION_RECORD, *names])
    for name in names:
        outputs.remove(name)
    outputs.write(SIMULATION_RECORD, settings.model_dump_json(indent=1) + "\n")


def _names(settings: SimulationSettings) -> list[str]:
    return [STAMP_FOLDER] if settings.kind == "stamps" else survey_files(settings)


def _write_stamps(outputs: Outputs, settings: SimulationSettings) -> pa.Table:
    with outputs.open_folder(STAMP_FOLDER) as folder:
        return pa.table(labelled.write_simulated(folder.url, settings.simulator(), settings.count))
