"""What the fork server does as it starts. Imported anywhere else, this module does nothing."""

import gc
import os
from contextlib import suppress
from importlib import import_module

from lensfinder.execution.fork_server import MODULES_VARIABLE
from lensfinder.execution.memory import reuse_large_arrays

if names := os.environ.pop(MODULES_VARIABLE, "").split():
    reuse_large_arrays()
    # Searching the new modules for garbage would take a third of the time, and find none.
    gc.disable()
    for name in names:
        # The task that needs a broken library meets the same error, and can report it.
        with suppress(Exception):
            import_module(name)
    gc.freeze()
    gc.enable()
