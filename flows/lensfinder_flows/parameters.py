"""Give a flow the parameters of the commands that it runs."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from operator import or_
from typing import Annotated, Any, get_args, get_origin

from prefect import Flow
from pydantic import Field

from lensfinder.operations.declaration import (
    alternatives,
    options_of,
    takes_reading,
    with_parameters,
)
from lensfinder_flows.credentials import Url, redacting_flow
from lensfinder_flows.tasks import redacting_errors

Reading = Annotated[
    dict[str, Any] | None, Field(description='How to read the files, as in {"max_mag": 22}.')
]


def flow_of(*commands: Callable[..., Any]) -> Callable[[Callable[..., Any]], Flow[..., Any]]:
    """The decorated function gets each of `commands`, as a `partial` with the flow's parameters."""
    types: dict[str, tuple[Any, Any]] = {
        name: (Annotated[_as_json(each.kind), Field(description=each.option.help)], each.default)
        for command in commands
        for name, each in options_of(command).items()
    }
    if any(map(takes_reading, commands)):
        types["reading"] = Reading, None

    def call(command: Callable[..., Any], given: dict[str, Any]) -> partial[Any]:
        reading = given["reading"] if takes_reading(command) else None
        options = {name: given[name] for name in options_of(command)}
        return partial(command, **options, **reading or {})

    def decorate(body: Callable[..., Any]) -> Flow[..., Any]:
        def run(**given: Any) -> Any:
            return redacting_errors(lambda: body(*(call(each, given) for each in commands)))

        return redacting_flow(with_parameters(run, body, types))

    return decorate


def _as_json(kind: Any) -> Any:
    """The type as a server stores it: lists, and text that holds no credentials."""

    def one(kind: Any) -> Any:
        if get_origin(kind) in (Sequence, Iterable):
            return list.__class_getitem__(_as_json(get_args(kind)[0]))
        return Url if kind is str or get_origin(kind) is os.PathLike else kind

    return reduce(or_, map(one, alternatives(kind)))
