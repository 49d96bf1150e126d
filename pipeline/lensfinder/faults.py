"""Tell transient faults from those that belong to a tile or to the user."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from lensfinder.errors import InputError, LensfinderError, TransientError, redact_text

_TRANSIENT_ERRNOS = (errno.EBUSY, errno.ESTALE, errno.ENETUNREACH, errno.EHOSTUNREACH)
_AIOHTTP, _BOTOCORE = "aiohttp", "botocore.exceptions"


class TileError(LensfinderError):
    """One tile cannot be searched. The others go on."""


def _transient_cause(error: BaseException | None) -> BaseException | None:
    """The lost connection or the busy server that `error` comes from, if it does."""
    while error is not None and not _is_outage(error):
        error = error.__cause__
    return error


def raise_unless_missing(error: OSError) -> None:
    """fsspec calls a file on a web server missing, whatever kept it from reading the file."""
    cause = error.__cause__
    if cause and (isinstance(cause, OSError) or _transient_cause(cause)):
        raise cause from None
    if _http_status(cause) in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise PermissionError(errno.EACCES, "The web server refused access") from None


def is_storage_fault(error: Exception) -> bool:
    """Whether a disk or a network failed. A decoder's `OSError` has no error number."""
    refused = isinstance(error, PermissionError) or getattr(error, "errno", None) is not None
    return refused or _is_remote(error) or _transient_cause(error) is not None


def _is_remote(error: Exception) -> bool:
    classes = _loaded(_AIOHTTP, "ClientError") + _loaded(_BOTOCORE, "BotoCoreError", "ClientError")
    return isinstance(error, classes)


def _is_outage(error: BaseException) -> bool:
    if isinstance(error, _loaded(_AIOHTTP, "ClientSSLError") + _loaded(_BOTOCORE, "SSLError")):
        return False
    lost = (
        *(ConnectionError, TimeoutError, TransientError),
        *_loaded(_AIOHTTP, "ClientConnectionError", "ClientPayloadError"),
        *_loaded(_BOTOCORE, "ConnectionError", "HTTPClientError", "IncompleteReadError"),
    )
    status = _http_status(error)
    busy = status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS
    return busy or isinstance(error, lost) or getattr(error, "errno", None) in _TRANSIENT_ERRNOS


def _http_status(error: Any) -> int:
    if isinstance(error, _loaded(_AIOHTTP, "ClientResponseError")):
        return int(error.status)
    if isinstance(error, _loaded(_BOTOCORE, "ClientError")):
        return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
    return 0


def _loaded(module: str, *names: str) -> tuple[Any, ...]:
    """These classes of a library. One that is not imported has raised nothing, or is absent."""
    return tuple(getattr(sys.modules[module], name) for name in names if module in sys.modules)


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
        if isinstance(error, OSError) or _is_remote(error):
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
