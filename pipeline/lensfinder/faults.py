"""Tell transient faults from those that belong to a tile or to the user."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from lensfinder.errors import InputError, LensfinderError, TransientError, redact_text

_TRANSIENT_ERRNOS = (errno.EBUSY, errno.ESTALE, errno.ENETUNREACH, errno.EHOSTUNREACH)


class TileError(LensfinderError):
    """One tile cannot be searched. The others go on."""


def _transient_cause(error: BaseException | None) -> BaseException | None:
    """The lost connection or the busy server that `error` comes from, if it does."""
    while error is not None:
        if (
            isinstance(error, ConnectionError | TimeoutError | TransientError)
            or getattr(error, "errno", None) in _TRANSIENT_ERRNOS
            or (_is_from_network(error) and _is_outage(error))
        ):
            return error
        error = error.__cause__
    return None


def raise_unless_missing(error: OSError) -> None:
    """fsspec calls a file on a web server missing, whatever kept it from reading the file."""
    cause = error.__cause__
    if cause and (isinstance(cause, OSError) or _transient_cause(cause)):
        raise cause from None
    if getattr(cause, "status", None) in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise PermissionError(errno.EACCES, "The web server refused access") from None


def _is_from_network(error: BaseException) -> bool:
    return type(error).__module__.startswith(("aiohttp", "botocore", "aiobotocore"))


def _is_outage(error: BaseException) -> bool:
    name = type(error).__name__.lower()
    if any(word in name for word in ("connect", "timeout", "payload", "stream", "incomplete")):
        return "certificate" not in name and "ssl" not in name
    # aiohttp's errors carry the HTTP status; botocore's, the whole response.
    metadata = (getattr(error, "response", None) or {}).get("ResponseMetadata", {})
    status = int(getattr(error, "status", None) or metadata.get("HTTPStatusCode", 0))
    return status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS


@contextmanager
def storage_faults() -> Iterator[None]:
    """Give a failure of the storage a message that says what to do, and holds no credentials."""
    try:
        yield
    except TransientError:
        raise
    except Exception as error:
        advice = "Finished work is kept: run the same command again"
        if outage := _transient_cause(error):
            raise TransientError(f"A connection failed ({_describe(outage)}). {advice}.") from None
        if isinstance(error, LensfinderError):
            raise
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise LensfinderError(f"The disk is full. {advice} when there is room.") from None
        if isinstance(error, OSError) or _is_from_network(error):
            raise LensfinderError(_describe(error)) from None
        raise


def _describe(error: BaseException) -> str:
    return redact_text(str(error) or type(error).__name__)


@contextmanager
def as_tile_error(tile: str) -> Iterator[None]:
    """Whatever goes wrong in reading `tile` is that tile's failure, unless it is transient."""
    try:
        yield
    except Exception as error:
        if _transient_cause(error):
            raise
        cause = error if isinstance(error, InputError) else f"{tile}: {error!r}"
        raise TileError(redact_text(str(cause))) from error
