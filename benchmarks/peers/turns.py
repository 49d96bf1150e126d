"""Contenders take turns, so that a machine whose speed drifts treats them alike."""

import os
import shutil

from benchmarks.processes import Cost, command_line, timed


def in_turns(contenders, repeats):
    """Print and return the median cost of each of the named functions."""
    costs = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            costs[name].append(contender())
    for name, each in costs.items():
        low, high = (pick(cost.seconds for cost in each) for pick in (min, max))
        print(f"  {name:26}{Cost.median(each)}   ({low:.2f} to {high:.2f} s)", flush=True)
    return [Cost.median(each) for each in costs.values()]


def ratio(ours, theirs, target, objects=None):
    rates = ""
    if objects:
        rates = f"; {objects / ours.seconds:,.0f} against {objects / theirs.seconds:,.0f} objects/s"
    print(f"  ratio {theirs.seconds / ours.seconds:.2f} (target {target}){rates}")


def emptied(folder):
    """Remove an earlier result, and let nobody pay for writing out what another left behind."""
    shutil.rmtree(folder, ignore_errors=True)
    os.sync()
    return folder


def search(options, inputs, **settings):
    """A search into the folder `run` of the scratch folder, which is new each time."""
    out = emptied(options.scratch / "run")
    return timed(command_line("search", inputs, out=out, **{"device": "cpu"} | settings))


def shares_of(table, count):
    """`table` by tile, in `count` parts of equal length."""
    ordered = table.sort_by("tile")
    ends = [len(table) * part // count for part in range(count + 1)]
    return [ordered[ends[part] : ends[part + 1]] for part in range(count)]
