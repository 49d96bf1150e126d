"""The errors that a user can act on. The CLI prints them without a traceback."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


_USER_INFO = re.compile(r"(?<=://)[^/\s\"']*@")
_QUERY = re.compile(r"(\bhttps?://[^\s\"'?]*)\?[^\s\"']*")


def redact(text: str | os.PathLike[str]) -> str:
    """Remove passwords and signed queries from every URL in `text`."""
    return _QUERY.sub(r"\1", _USER_INFO.sub("", os.fspath(text)))


class LensfinderError(Exception):
    """The job failed for a reason that the message names (exit code 1)."""

    exit_code = 1


class InputError(LensfinderError):
    """A file or a setting is wrong (exit code 2)."""

    exit_code = 2

    @classmethod
    def from_validation(cls, error: ValidationError, source: str) -> InputError:
        """One line on everything that pydantic found wrong in `source`."""
        faults = (
            ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
            for fault in error.errors()
        )
        return cls(f"{source}: {'; '.join(faults)}")


class DamagedRunError(LensfinderError):
    """A file in a run folder is missing or no longer holds what was written."""


class TransientError(LensfinderError):
    """Storage or a scheduler is out of reach, so the same call may work later."""
