"""Find strong gravitational lenses in sky surveys. Each command is a function of the same name."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lensfinder import flags
from lensfinder.bundles.architectures import register_architecture
from lensfinder.errors import InputError, LensfinderError

if TYPE_CHECKING:
    from lensfinder.operations.adapt import adapt
    from lensfinder.operations.completeness import completeness
    from lensfinder.operations.demo import demo
    from lensfinder.operations.evaluate import evaluate
    from lensfinder.operations.export import export
    from lensfinder.operations.fit import fit
    from lensfinder.operations.grade import grade
    from lensfinder.operations.inspect import inspect
    from lensfinder.operations.models import models
    from lensfinder.operations.rank import rank
    from lensfinder.operations.report import report
    from lensfinder.operations.reproduce import reproduce
    from lensfinder.operations.score import score
    from lensfinder.operations.search import search
    from lensfinder.operations.simulate import simulate
    from lensfinder.operations.status import status
    from lensfinder.operations.train import train
    from lensfinder.run import Run

__all__ = [
    "InputError",
    "LensfinderError",
    "Run",
    "adapt",
    "completeness",
    "demo",
    "evaluate",
    "export",
    "fit",
    "flags",
    "grade",
    "inspect",
    "models",
    "rank",
    "register_architecture",
    "report",
    "reproduce",
    "score",
    "search",
    "simulate",
    "status",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import on first use: PyTorch and astropy take seconds that `--help` should not."""
    if name not in __all__:
        raise AttributeError(f"module 'lensfinder' has no attribute {name!r}")
    module = "run" if name == "Run" else f"operations.{name}"
    return getattr(import_module(f"lensfinder.{module}"), name)


def __dir__() -> list[str]:
    return __all__
