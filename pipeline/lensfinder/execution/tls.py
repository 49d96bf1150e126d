"""TLS for Dask in which one broken connection does not break the next.

When a peer has gone, Python leaves the error in OpenSSL's queue for the thread, and raises it again
on whichever connection next has nothing to read (python/cpython#148594). A scheduler then drops a
healthy worker, which does not come back.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from distributed import Security


def _leaving_no_error(method: Callable[..., Any]) -> Any:
    def call(socket: ssl.SSLSocket, *arguments: Any, **options: Any) -> Any:
        try:
            return method(socket, *arguments, **options)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                # Python has no call that only empties the queue, but a refusal of ciphers does.
                with suppress(ssl.SSLError):
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none at all")
            raise

    return call


class _Socket(ssl.SSLSocket):
    read = _leaving_no_error(ssl.SSLSocket.read)
    send = _leaving_no_error(ssl.SSLSocket.send)
    do_handshake = _leaving_no_error(ssl.SSLSocket.do_handshake)


class Tls(Security):
    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_our_sockets(Security.get_connection_args(self, role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_our_sockets(Security.get_listen_args(self, role))


def _with_our_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    if context := arguments["ssl_context"]:
        context.sslsocket_class = _Socket
    return arguments
