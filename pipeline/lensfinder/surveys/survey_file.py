"""Read and write survey.toml."""

import difflib
import json
import posixpath
import tomllib
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError

from lensfinder.errors import InputError, redact
from lensfinder.io.files import absolute, resolve
from lensfinder.records import Record
from lensfinder.surveys.options import Conventions, SurveyOptions, Texts
from lensfinder.surveys.presets import preset_named

MAX_BYTES = 16 << 20


class InputPaths(Record):
    """The keys of a survey.toml that say where the files are."""

    inputs: Texts = ()
    catalog: Texts = ()
    exclude: Texts = ()
    mask: Texts = ()
    within: Texts = ()


_SOURCE_NOTES = {
    "inputs": "Files, folders, globs or URLs. Relative paths start from this file's folder.",
    "catalog": "Tables of the objects to score. Without one, sources are detected.",
    "exclude": "Glob patterns of file names to leave out.",
    "mask": "DS9 regions, MOCs or HealSparse maps of the sky to leave out.",
    "within": "Such files of the only sky to search.",
}
PATH_KEYS = ("inputs", "catalog", "mask", "within")


def checked(settings: dict[str, Any], source: str) -> tuple[InputPaths, SurveyOptions]:
    """Validate settings, which may come from a survey.toml or from options."""
    known = [*InputPaths.model_fields, *SurveyOptions.model_fields]
    for key in settings.keys() - known:
        close = difflib.get_close_matches(key.lower(), known, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The settings are: {', '.join(known)}."
        raise InputError(f"{source}: {key!r} is not a setting. {hint}")
    places = {key: value for key, value in settings.items() if key in InputPaths.model_fields}
    try:
        sources = InputPaths(**places)
        options = SurveyOptions(
            **{key: value for key, value in settings.items() if key not in places}
        )
    except ValidationError as error:
        raise InputError.from_validation(error, source) from error
    for low, high in ("min_mag", "max_mag"), ("min_size_arcsec", "max_size_arcsec"):
        limits = getattr(options, low), getattr(options, high)
        if None not in limits and limits[0] >= limits[1]:
            raise InputError(f"{source}: {low} ({limits[0]}) must be below {high} ({limits[1]}).")
    if options.survey:
        preset_named(options.survey)
    return sources, options


def read_survey_file(url: str) -> dict[str, Any]:
    """The settings in a survey.toml, with its paths made absolute."""
    fs, path = resolve(url)
    try:
        if (fs.size(path) or 0) > MAX_BYTES:
            raise InputError(
                f"{redact(url)}: a survey.toml may hold at most {MAX_BYTES >> 20} MiB."
            )
        settings = tomllib.loads(fs.cat_file(path).decode("utf-8-sig"))
    except FileNotFoundError as error:
        raise InputError(f"{redact(url)}: no such file. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{redact(url)}: it is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{redact(url)}: it is not valid TOML: {error}.") from error
    sources, _ = checked(settings, redact(url))
    folder = posixpath.dirname(absolute(url))
    for key in PATH_KEYS:
        places = getattr(sources, key)
        settings[key] = [
            p if "://" in p or p[:1] == "~" else posixpath.join(folder, p) for p in places
        ]
    return settings


def survey_file_text(
    sources: InputPaths, options: SurveyOptions, preset: Conventions, comments: Iterable[str] = ()
) -> str:
    """A survey.toml that holds the settings made, and the others as comments."""
    lines = [f"# {' '.join(comment.split())}".rstrip() for comment in comments]
    for key, note in _SOURCE_NOTES.items():
        values = [redact(value) for value in getattr(sources, key)]
        lines += ["", f"# {note}", f"{'' if values else '# '}{key} = {_toml(values)}"]
    own_keys = [key for key in SurveyOptions.model_fields if key not in Conventions.model_fields]
    for key in [*own_keys, *Conventions.model_fields]:
        field, value = SurveyOptions.model_fields[key], getattr(options, key)
        lines += ["", f"# {field.description}"]
        if value != field.default:
            lines.append(f"{key} = {_toml(value)}")
        else:
            value = getattr(preset, key, field.default)
            lines.append(f"# {key} =" if value is None else f"# {key} = {_toml(value)}")
    return "\n".join(lines).lstrip() + "\n"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
