import pickle
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from lensfinder.execution.tls import Tls
from tests.services import HOST


def test_writing_to_a_peer_that_has_gone_does_not_break_another_connection():
    security = pickle.loads(pickle.dumps(Tls.temporary()))
    server = security.get_listen_args("scheduler")["ssl_context"]
    client = security.get_connection_args("worker")["ssl_context"]

    def connected():
        with socket.create_server((HOST, 0)) as listener, ThreadPoolExecutor(1) as thread:
            far = thread.submit(
                client.wrap_socket, socket.create_connection(listener.getsockname())
            )
            near = server.wrap_socket(listener.accept()[0], server_side=True)
            return stack.enter_context(near), stack.enter_context(far.result())

    with ExitStack() as stack:
        (broken, peer), (healthy, _) = connected(), connected()
        peer.close()
        with pytest.raises((ConnectionError, ssl.SSLEOFError)):
            all(broken.send(b"x") for _ in range(10**6))
        healthy.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            healthy.recv(1)
