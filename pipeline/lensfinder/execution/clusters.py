"""Start, or connect to, the workers that a job needs."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from ssl import SSLError
from typing import TYPE_CHECKING, Literal

from lensfinder.errors import InputError, TransientError, redact, redact_text
from lensfinder.execution.local_cluster import local_client, may_have_gpus
from lensfinder.execution.runners import InlineRunner, Runner
from lensfinder.options import Device as Device

if TYPE_CHECKING:
    from distributed import Client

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
    share_gpus: bool = False,
) -> Iterator[Runner]:
    """The caller's client, else their scheduler, else this machine. Stops only what it started.

    With `share_gpus`, several local workers use each GPU, for tasks that need cores beside it.
    """
    if client is None and scheduler is None and workers is None and tiny:
        if device == "cuda":
            resolve_device(device)
        yield InlineRunner()
        return
    with ExitStack() as stack:
        reconnect = None
        if client is None and scheduler is not None:
            reconnect = functools.partial(_connect, scheduler, stack)
            client = reconnect()
        elif client is None:
            on_gpus = may_have_gpus(device) and resolve_device(device) == "cuda"
            local = local_client(workers, device, on_gpus=on_gpus, share_gpus=share_gpus)
            client = stack.enter_context(local)
        from lensfinder.execution.dask_runner import DaskRunner

        with closing(DaskRunner(client, use_gpus=device != "cpu", reconnect=reconnect)) as runner:
            yield runner


def _connect(scheduler: str, stack: ExitStack) -> Client:
    """TLS certificates come from Dask's own configuration."""
    from distributed import Client
    from distributed.comm.core import FatalCommClosedError

    from lensfinder.execution.tls import Tls

    option, secure = f"--scheduler {redact(scheduler)}", scheduler.startswith("tls://")
    try:
        if secure and not Tls().get_connection_args("client")["ssl_context"]:
            raise InputError(f"{option} needs certificates. {TLS_ADVICE}")
        security = Tls() if secure else None
        client: Client = stack.enter_context(
            Client(scheduler, security=security, set_as_default=False)
        )
    except (FatalCommClosedError, SSLError, FileNotFoundError) as error:
        raise InputError(f"{option}: TLS failed ({error}). {TLS_ADVICE}") from error
    except OSError as error:
        advice = f" If it runs, it may not trust this client. {TLS_ADVICE}"
        raise TransientError(f"{option}: no Dask scheduler answers.{advice * secure}") from error
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{option}: {redact_text(str(error))}. Expected tcp://HOST:PORT or tls://HOST:PORT."
        ) from error
    return client
