"""The errors that a user can act on. The CLI prints them without a traceback."""

import os
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from pydantic import ValidationError

_URL_START = re.compile(r"[A-Za-z][A-Za-z0-9+.-]{0,30}://")
IN_MEMORY = "lensfinder-in-memory-"
"""Starts the name of the folder in which tables and arrays from memory lie during a call."""
_FROM_MEMORY = re.compile(rf"^.*/{IN_MEMORY}\w+/(\w+?)_?\.\w+$")


def redact(url: str | os.PathLike[str]) -> str:
    """A path or URL without its user, its password and a web server's signed query."""
    if found := _FROM_MEMORY.match(os.fspath(url)):
        return f"<{found[1]}>"
    # fsspec chains URLs, as in zip://tile.fits::https://host/tiles.zip.
    links = re.split(rf"::(?={_URL_START.pattern})", os.fspath(url))
    return redact_text("::".join(_public(u) if _URL_START.match(u) else u for u in links))


def redact_text(text: str) -> str:
    """A message with every URL in it redacted. There a URL ends at the next space."""
    return re.sub(rf"{_URL_START.pattern}\S*", _public_in_text, text)


def redact_values(value: Any) -> Any:
    """Lists and dictionaries, as JSON holds them, with every text in them redacted."""
    if isinstance(value, dict):
        return {key: redact_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_values(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def _public_in_text(found: re.Match[str]) -> str:
    url = found[0].rstrip("\"'),.:;")
    scheme, _, rest = _public(url).partition("://")
    return f"{scheme}://{redact_text(rest)}{found[0][len(url) :]}"


def _public(url: str) -> str:
    scheme, _, rest = url.partition("://")
    try:
        parts = urlsplit(url)
        _ = parts.port
        user = parts.netloc.rpartition("@")[0]
    except ValueError:
        # No host: a password with a raw / ? # or bracket. It cannot work, but errors quote it.
        user = rest.rpartition("@")[0]
    rest = rest.split("@", user.count("@") + 1)[-1] if user else rest
    return f"{scheme}://{rest.partition('?')[0] if scheme.lower() in ('http', 'https') else rest}"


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
