"""Train and test the committee of each row, and write the table as it grows."""

import logging
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from astropy.table import Table

from lensfinder.bundles.bundle import load_bundle
from lensfinder.execution.clusters import Device, resolve_device
from lensfinder.io.files import Folder, Location, fingerprint
from lensfinder.io.outputs import Outputs
from lensfinder.reproduction import page, results
from lensfinder.reproduction.plan import PLAN_RECORD, ChosenRows, Plan
from lensfinder.storage.formats import write_table
from lensfinder.storage.labelled import LabelledSet
from lensfinder.training import pending_sets
from lensfinder.training.datasets import split
from lensfinder_core.training.recipes import RECIPES
from lensfinder_core.training.samplers import Rows

PAGE, TABLE_FILE = "table3.md", "table3.csv"

log = logging.getLogger(__name__)


def reproduce_rows(
    outputs: Outputs,
    plan: Plan,
    chosen: ChosenRows,
    samples: dict[str, Location | None],
    train: Callable[..., object],
    device: Device,
) -> Table:
    folder = outputs.folder
    entries = chosen.entries(plan)
    sources = {d: _stamps(plan, d, samples[d]) for d in dict.fromkeys(e.data for e in entries)}
    inputs = [plan.space, plan.ground, plan.space_test, plan.ground_test, *samples.values()]
    outputs.claim(
        PLAN_RECORD, plan.record(), [PAGE, TABLE_FILE, "models/", "scores/", "stamps/"], inputs
    )
    outputs.check([PAGE, TABLE_FILE], inputs)
    for entry in entries:
        log.info("Row %s.", entry.name)
        model = (folder / "models" / entry.name).url
        learnt, tests = _open(sources[entry.data], folder / "stamps")
        train(
            model,
            data=learnt.folder.url,
            use_bands=entry.band,
            architecture=entry.architecture,
            members=entry.members,
            **plan.model_dump(include={"recipe", "epochs", "passes", "seed"}),
        )
        here = "cpu" if device == "cpu" else resolve_device("auto")
        results.examine(entry, load_bundle(model), tests, folder / "scores", here)
        _publish(outputs, plan)
    return _publish(outputs, plan)


def _stamps(plan: Plan, data: str, sample: Location | None) -> dict[str, pending_sets.PendingSet]:
    """Under "train", and perhaps "test" and "sample"."""
    given = {"train": getattr(plan, data), "test": getattr(plan, f"{data}_test"), "sample": sample}
    found = {key: pending_sets.from_files(url) for key, url in given.items() if url}
    if plan.is_simulated:
        for i, key in enumerate(("train", "test")):
            found[key] = pending_sets.from_simulator(
                f"challenge-{data}", plan.count, 2 * plan.seed + i
            )
    return found


def _open(
    sources: dict[str, pending_sets.PendingSet], folder: Folder
) -> tuple[LabelledSet, dict[str, tuple[LabelledSet, Rows]]]:
    """The training set, and the rows of each set to score. No choice rests on the validation."""
    sets = {
        key: pending.open(folder / f"{key}-{fingerprint(pending.about)[:10]}")
        for key, pending in sources.items()
    }
    learnt = sets.pop("train")
    validation = {"test": (learnt, split(learnt, RECIPES["paper"].held_out)[0])}
    return learnt, validation | {key: (each, np.arange(len(each))) for key, each in sets.items()}


def _publish(outputs: Outputs, plan: Plan) -> Table:
    rows = page.table_rows(results.read_results(outputs.folder / "scores"))
    text = page.markdown(rows, plan)
    outputs.write(PAGE, text)
    write_table(outputs, TABLE_FILE, [pa.Table.from_pylist(rows)], {})
    return Table(rows, meta={"markdown": text})
