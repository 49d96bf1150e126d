"""Stamps in any form that `train` takes, on their way to being a labelled set."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from lensfinder.errors import InputError, redact
from lensfinder.io.files import Folder, Location
from lensfinder.simulation.settings import band_list
from lensfinder.storage.labelled import NAME, LabelledSet, is_whole, write_simulated
from lensfinder.training.cutouts import LabelledCutouts, label_file
from lensfinder_core.sim.challenge import ChallengeSimulator
from lensfinder_core.sim.challenge_presets import PRESETS
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.stamps import Simulator

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PendingSet:
    """`about` is known before any stamp is read, and changes when the stamps would.

    `open(folder)` gives the set. Stamps that are not yet one are written into `folder`, once.
    """

    about: dict[str, Any]
    open: Callable[[Folder], LabelledSet]


def from_simulator(name: str, count: int, seed: int) -> PendingSet:
    simulator: ChallengeSimulator | Simulator
    if name in PRESETS:
        simulator = ChallengeSimulator(PRESETS[name], seed)
    else:
        simulator = Simulator(INSTRUMENTS[name], seed=seed)

    def write(url: str) -> None:
        log.info("Simulating %s stamps of %s.", f"{count:,}", name)
        write_simulated(url, simulator, count)

    about = {"source": "simulator", "instrument": asdict(simulator.instrument)}
    return PendingSet(about, partial(_written_once, write))


def from_files(data: Location, labels: Location | None = None, **reading: Any) -> PendingSet:
    """A labelled set, or cutouts with a table of labels. `reading` is as for `find_cutouts`."""
    if labels or label_file(data):
        cutouts = LabelledCutouts.find(data, labels, **reading)
        about = {"source": "labelled cutouts", "fingerprint": cutouts.fingerprint()}
        return PendingSet(about, partial(_written_once, cutouts.write))
    use_bands = reading.pop("use_bands", None)
    labelled = LabelledSet(data, band_list(use_bands) if use_bands else None)
    if stray := [name for name, value in reading.items() if value is not None]:
        raise InputError(
            f"{redact(data)} is a labelled set, to which --{stray[0].replace('_', '-')} does not "
            "apply. Of the options on reading files it takes only --use-bands."
        )
    about = {"source": "labelled set", "fingerprint": labelled.fingerprint()}
    return PendingSet(about | ({"bands": labelled.bands} if use_bands else {}), lambda _: labelled)


def _written_once(write: Callable[[str], None], folder: Folder) -> LabelledSet:
    url = (folder / NAME).url
    if not is_whole(url):
        folder.remove(NAME)
        write(url)
    return LabelledSet(url)
