"""How each grader did: against the rest, on planted lenses, and on objects shown twice."""

from collections import Counter
from typing import Any

from lensfinder.storage.verdicts import IS_LENS, Verdicts


def grader_rows(verdicts: Verdicts) -> list[dict[str, Any]]:
    """A repeat agrees if both grades are A or B, or neither is."""
    tally = Counter((who, "graded") for key in verdicts.scores for who in verdicts.by_object[key])
    items = {item.key: item for campaign in verdicts.campaigns for item in campaign.items}
    for key in items.keys() & verdicts.checks.keys():
        for who, act in verdicts.checks[key].items():
            says_lens = bool(IS_LENS[act.grade or "N"])
            if items[key].kind == "planted":
                tally.update({(who, "planted"): 1, (who, "planted_found"): says_lens})
            elif first := verdicts.letters(items[key].id or "").get(who):
                agrees = says_lens == bool(IS_LENS[first])
                tally.update({(who, "repeats"): 1, (who, "repeats_agreeing"): agrees})
    names = ("graded", "planted", "planted_found", "repeats", "repeats_agreeing")
    return [
        {"grader": who, "generosity": verdicts.generosity.get(who)}
        | {name: int(tally[who, name]) for name in names}
        for who in sorted({who for who, _ in tally})
    ]
