"""Keep passwords and signed queries out of the parameters that Prefect stores."""

from collections.abc import Callable
from typing import Annotated, Any

from prefect import Flow
from pydantic import BeforeValidator, Field

from lensfinder.errors import redact_values
from lensfinder.searching.settings import path_as_text

# A server stores the parameters of a deployment's run before any code of ours sees them. It checks
# them against the flow's schema first, so there a URL that `redact` would change is refused.
_HAS_CREDENTIALS = r"://([^/]*|[^/:]*:[0-9]*[^/0-9].*)@|[Hh][Tt][Tt][Pp][Ss]?://[^?]*\?"
Url = Annotated[
    str,
    BeforeValidator(path_as_text),
    Field(json_schema_extra={"not": {"pattern": _HAS_CREDENTIALS}}),
]


class _RedactingFlow[**Parameters, Result](Flow[Parameters, Result]):
    """Called from Python, it runs with the URLs as given and records them without credentials."""

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return dict(redact_values(super().serialize_parameters(parameters)))

    def with_options(self, **options: Any) -> Flow[Parameters, Result]:
        copy = super().with_options(**options)
        copy.__class__ = type(self)
        return copy


def redacting_flow[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Flow[Parameters, Result]:
    """Like Prefect's `flow`. Results stay in the run folder, and Prefect keeps no copy."""
    return _RedactingFlow(function, persist_result=False)
