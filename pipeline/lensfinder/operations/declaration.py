"""A command is declared once, as a typed function. The command line and the flows read it here."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, get_args, get_origin

from lensfinder.faults import storage_faults
from lensfinder.options import Option

REQUIRED = inspect.Parameter.empty


class Declared(NamedTuple):
    kind: Any
    default: Any
    option: Option

    def alternatives(self) -> list[Any]:
        """The types that it takes, None aside."""
        return [kind for kind in alternatives(self.kind) if kind is not NoneType]

    def is_scalar(self) -> bool:
        """Whether it is just a number, a switch or one of some choices."""
        first, *others = self.alternatives()
        return not others and (first in (bool, int, float) or get_origin(first) is Literal)


def alternatives(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if isinstance(kind, UnionType) else (kind,)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """What a command returns is not imported until it runs, so it stays a forward reference."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def options_of(function: Callable[..., Any]) -> dict[str, Declared]:
    """The parameters that are `Annotated` with an `Option`. The others exist only in Python."""
    found = {}
    for name, parameter in signature_of(function).parameters.items():
        match get_args(parameter.annotation):
            case (kind, Option() as option):
                found[name] = Declared(kind, parameter.default, option)
    return found


def takes_reading(function: Callable[..., Any]) -> bool:
    """Whether it has `**reading: Unpack[Reading]`."""
    return "reading" in signature_of(function).parameters


def command[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Check a call's numbers and choices against the declaration, and explain storage faults."""
    signature = signature_of(function)

    @functools.wraps(function)
    def checked(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        call = signature.bind(*args, **kwargs)
        model = _scalars(function)
        given = {name: call.arguments[name] for name in call.arguments.keys() & model.model_fields}
        call.arguments.update(model.checked(**given).model_dump(exclude_unset=True))
        with storage_faults(), _files_for(function, call.arguments) as paths:
            call.arguments.update(paths)
            return function(*call.args, **call.kwargs)

    checked.__dict__["__signature__"] = signature
    return checked


def _files_for(
    function: Callable[..., Any], arguments: dict[str, Any]
) -> AbstractContextManager[dict[str, Any]]:
    """Paths for the tables and arrays among `arguments`."""
    kinds = {
        name: each.option.in_memory
        for name, each in options_of(function).items()
        if each.option.in_memory and _is_in_memory(arguments.get(name))
    }
    if not kinds:
        return nullcontext({})
    from lensfinder.operations.in_memory import as_files

    return as_files(arguments, kinds)


def _is_in_memory(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_in_memory, value))
    # A column of names is a list of paths.
    names = getattr(getattr(value, "dtype", None), "kind", "") in ("U", "O", "T")
    return not names and any(
        hasattr(value, a) for a in ("__array__", "__arrow_c_stream__", "frame")
    )


@functools.cache
def _scalars(function: Callable[..., Any]) -> Any:
    from pydantic import Field, create_model

    from lensfinder.records import Options

    fields: dict[str, Any] = {
        name: (each.kind, Field(None, **each.option.bounds))  # type: ignore[call-overload]
        for name, each in options_of(function).items()
        if each.is_scalar()
    }
    return create_model(function.__name__, __base__=Options, **fields)


def with_parameters[Result](
    function: Callable[..., Result], like: Callable[..., Any], types: dict[str, tuple[Any, Any]]
) -> Callable[..., Result]:
    """Give `function(**options)` the name and help of `like`, and (type, default) parameters."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        inspect.Parameter(n, kind, annotation=t, default=d) for n, (t, d) in types.items()
    ]
    signature = inspect.Signature(sorted(parameters, key=lambda p: p.default is not REQUIRED))

    def declared(*args: Any, **kwargs: Any) -> Result:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        return function(**call.arguments)

    for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(declared, attribute, getattr(like, attribute))
    declared.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    declared.__dict__["__signature__"] = signature
    return declared
