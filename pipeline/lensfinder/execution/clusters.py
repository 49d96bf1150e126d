"""Start, or connect to, the workers that a job needs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from ssl import SSLError
from typing import TYPE_CHECKING, Any, Literal

from lensfinder.errors import InputError, TransientError, redact
from lensfinder.execution import fork_server
from lensfinder.execution.runners import InlineRunner, Runner

if TYPE_CHECKING:
    from distributed import Client

Device = Literal["auto", "cpu", "cuda"]
TLS_ADVICE = (
    "Name the files in DASK_DISTRIBUTED__COMM__TLS__CA_FILE, "
    "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY."
)


def resolve_device(device: Device) -> Literal["cpu", "cuda"]:
    """The device that this process will use."""
    if device == "cpu":
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if device == "cuda":
        raise InputError(
            f"--device cuda was asked for, but PyTorch {torch.__version__} finds no CUDA device. "
            "Check the driver and the PyTorch build, or use --device cpu."
        )
    return "cpu"


@contextmanager
def open_runner(
    *,
    workers: int | None = None,
    device: Device = "auto",
    scheduler: str | None = None,
    client: Client | None = None,
    tiny: bool = False,
    scoring: bool = True,
) -> Iterator[Runner]:
    """The caller's client, else their scheduler, else this machine. Stops only what it started.

    Local workers that will do no `scoring` start without PyTorch.
    """
    if client is None and scheduler is None and workers is None and tiny:
        fork_server.stop_if_idle()
        if device == "cuda":
            resolve_device(device)
        yield InlineRunner()
        return
    with ExitStack() as stack:
        hooks: dict[str, Any] = {}
        if client is None and scheduler is not None:
            client = _connect(scheduler, stack)
            hooks["reconnect"] = functools.partial(_connect, scheduler, stack)
        elif client is None:
            client, hooks["expects_workers"] = _start_here(workers, device, scoring, stack)
        from lensfinder.execution.dask_runner import DaskRunner

        with closing(DaskRunner(client, use_gpus=device != "cpu", **hooks)) as runner:
            yield runner


def _start_here(
    workers: int | None, device: Device, scoring: bool, stack: ExitStack
) -> tuple[Client, Callable[[], bool]]:
    """A client of a new local cluster, and a way to ask whether that can replace dead workers."""
    on_gpus = fork_server.may_have_gpus(device) and resolve_device(device) == "cuda"
    method = "spawn" if on_gpus else stack.enter_context(fork_server.serving(scoring=scoring))
    # Only now, so that the server's imports run alongside these.
    from distributed import Client

    from lensfinder.execution.local_cluster import can_restart_workers, local_cluster

    cluster = stack.enter_context(
        local_cluster(workers, device, on_gpus=on_gpus, start_method=method)
    )
    client = stack.enter_context(Client(cluster, set_as_default=False))
    return client, functools.partial(can_restart_workers, cluster)


def _connect(scheduler: str, stack: ExitStack) -> Client:
    """TLS certificates come from Dask's own configuration."""
    from distributed import Client
    from distributed.comm.core import FatalCommClosedError

    option = f"--scheduler {redact(scheduler)}"
    try:
        client: Client = stack.enter_context(Client(scheduler, set_as_default=False))
    except (FatalCommClosedError, SSLError, FileNotFoundError) as error:
        raise InputError(f"{option}: TLS failed ({error}). {TLS_ADVICE}") from error
    except OSError as error:
        advice = f" If it runs, it may not trust this client. {TLS_ADVICE}"
        secure = scheduler.startswith("tls://")
        raise TransientError(f"{option}: no Dask scheduler answers.{advice * secure}") from error
    except (TypeError, ValueError, RuntimeError) as error:
        if "ssl_context" in str(error):
            raise InputError(f"{option} needs certificates. {TLS_ADVICE}") from error
        raise InputError(
            f"{option}: {redact(str(error))}. Expected tcp://HOST:PORT or tls://HOST:PORT."
        ) from error
    return client
