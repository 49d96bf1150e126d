"""Check the screen against the committee's scores for a sample of what it stopped."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy.special import expit

from lensfinder.flags import Flag
from lensfinder.storage.rankings import ScreenCheck, ScreenLoss
from lensfinder.storage.run_folder import RunFolder
from lensfinder_core.thresholds import OperatingPoint, clopper_pearson

NOTABLE_LOSS = 0.01
_REMEDY = "Search again with --no-screen; that reuses the stamps."


def check_screen(run: RunFolder, points: Sequence[OperatingPoint]) -> ScreenCheck | None:
    """Nobody knows which objects are lenses, so each counts as much as its probability."""
    if not run.record.screened:
        return None
    levels = np.array([point.threshold for point in points], np.float32)
    stopped, kept, audits = 0, np.zeros(len(points)), [np.empty(0, np.float32)]
    for objects in run.scored(["score", "audit", "flags"]):
        scores = objects["score"].to_numpy()
        stopped += int(np.count_nonzero(objects["flags"].to_numpy() & Flag.SCREENED))
        high = scores[scores >= levels.min(initial=np.inf)]
        kept += expit(high) @ (high[:, None] >= levels)
        audits.append(objects["audit"].drop_null().to_numpy())
    audit = np.concatenate(audits)
    losses = []
    for point, level, lenses_kept in zip(points, levels, kept, strict=True):
        missed = audit[audit >= level]
        lost = low = 0.0
        if len(missed):
            shares = len(missed) / len(audit), clopper_pearson(len(missed), len(audit))[0]
            lenses = stopped * expit(missed).mean() * np.array(shares)
            lost, low = (lenses / (lenses + lenses_kept)).tolist()
        losses.append(ScreenLoss(rate=point.rate, passing=len(missed), lost=lost, lost_low=low))
    return ScreenCheck(stopped=stopped, audited=len(audit), losses=losses)


def screen_notes(check: ScreenCheck | None, scored: int, candidates: pa.Table) -> list[str]:
    if not (check and check.stopped and check.losses):
        return []
    loosest = check.losses[0]
    notes = [
        f"The screen stopped {check.stopped / scored:.0%} of the objects. Of {check.audited:,} of "
        f"those checked, the committee would pass {loosest.passing:,} at the rate "
        f"{loosest.rate:.2g}."
    ]
    worst = max(check.losses, key=lambda loss: loss.lost_low)
    if stopped := np.count_nonzero(candidates["flags"].to_numpy() & Flag.SCREENED):
        notes.append(
            f"The screen stopped the last {stopped:,} candidates, so the committee has not ranked "
            f"them. {_REMEDY}"
        )
    elif worst.lost_low > NOTABLE_LOSS:
        notes.append(
            f"The screen loses about {worst.lost:.0%} of the likely lenses at the rate "
            f"{worst.rate:.2g}. {_REMEDY}"
        )
    return notes
