"""The bases of everything that is stored as JSON or given as options."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from lensfinder.errors import InputError


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Options(Record):
    @classmethod
    def checked(cls, **options: Any) -> Self:
        """As the constructor, with a message for the user where an option is wrong."""
        try:
            return cls(**options)
        except ValidationError as error:
            raise InputError.from_validation(error, "Options") from error

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Self:
        """Checked, from those of a command's options that are fields here."""
        return cls.checked(**{name: options[name] for name in options.keys() & cls.model_fields})
