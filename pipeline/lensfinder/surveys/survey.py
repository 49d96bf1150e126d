"""A survey: the user's files, grouped into tiles by name alone."""

import fnmatch
import re
from collections import Counter, defaultdict
from typing import Any

from lensfinder.errors import InputError, redact
from lensfinder.io.globbing import Listed, Locations, as_list, list_files
from lensfinder.io.table_files import TABLE_SUFFIX
from lensfinder.records import Record
from lensfinder.storage.files import Location, absolute, fingerprint
from lensfinder.surveys.images.file_names import FITS_SUFFIX, FileName, parse_name, shared_folder
from lensfinder.surveys.options import SETTING_NAMES, SurveyOptions
from lensfinder.surveys.survey_file import InputPaths, checked, read_survey_file

# A shell's `*` names these outright too. Any other file named outright is tried as FITS.
_OTHER_FILE = re.compile(r"\.(e?csv|tsv|txt|md|json|reg|vot|xml|parquet|png|jpe?g|pdf|log)$", re.I)


class Ignored(Record):
    """A file, or one HDU of it, that is not used."""

    url: str
    reason: str
    hdu: int | None = None


class FileGroup(Record):
    """The files that hold one tile's bands, noise maps and masks."""

    name: str
    urls: tuple[str, ...]
    fingerprint: str
    size_bytes: int


class Survey(Record):
    sources: InputPaths
    options: SurveyOptions
    groups: list[FileGroup]
    catalogs: tuple[str, ...] = ()
    catalog_fingerprint: str = ""
    ignored: tuple[Ignored, ...] = ()


def load_survey(
    inputs: Locations,
    *,
    survey: Location | None = None,
    catalog: Locations | None = None,
    **settings: Any,
) -> Survey:
    """Find and group the files. No header is read.

    `inputs` are files, folders, globs, URLs or a survey.toml; `survey` is a preset's name or a
    survey.toml. `settings` are the keys of `Reading` or of a survey.toml. They override the
    file, and those that are None, False or empty count as not given.
    """
    sources, options = gather_settings(inputs, survey=survey, catalog=catalog, **settings)
    catalogs = [
        file
        for file in (list_files(sources.catalog) if sources.catalog else [])
        if file.named_outright or TABLE_SUFFIX.search(file.name)
    ]
    if sources.catalog and not catalogs:
        raise InputError(f"{redact(sources.catalog[0])}: it holds no catalog files.")
    catalog_urls = tuple(file.url for file in catalogs)
    taken = set(catalog_urls)
    files = [file for file in list_files(sources.inputs) if file.url not in taken]
    groups, ignored = group_files(files, options, sources.exclude)
    if not groups:
        raise nothing_to_read(sources.inputs, ignored)
    return Survey(
        sources=sources,
        options=options,
        groups=groups,
        catalogs=catalog_urls,
        catalog_fingerprint=files_fingerprint(catalogs) if catalogs else "",
        ignored=tuple(ignored),
    )


def gather_settings(inputs: Locations, **given: Any) -> tuple[InputPaths, SurveyOptions]:
    """Merge a survey.toml, if there is one, with the options that override it."""
    places, preset = as_list(inputs), as_list(given.pop("survey", None))
    files = [place for place in places + preset if place.lower().endswith(".toml")]
    if len(set(files)) > 1:
        raise InputError(f"Give one survey.toml, not {', '.join(map(redact, files))}.")
    settings = read_survey_file(files[0]) if files else {}
    given["survey"] = next((name for name in preset if name not in files), None)
    given["catalog"] = [absolute(place) for place in as_list(given.get("catalog"))]
    given["inputs"] = [absolute(place) for place in places if place not in files]
    for key, value in given.items():
        if value is not None and value is not False and value not in ([], ()):
            settings[SETTING_NAMES.get(key, key)] = value
    sources, options = checked(settings, "the options")
    if not sources.inputs:
        where = f"{redact(files[0])} sets no `inputs`, and no" if files else "No"
        raise InputError(f"{where} files were given. Name FITS files, folders, globs or URLs.")
    return sources, options


def group_files(
    files: list[Listed], options: SurveyOptions, exclude: tuple[str, ...] = ()
) -> tuple[list[FileGroup], list[Ignored]]:
    members: dict[tuple[str, str], list[tuple[Listed, FileName]]] = defaultdict(list)
    ignored = []
    for file in files:
        name = parse_name(file.url, options)
        if reason := _why_ignored(file, name, exclude):
            ignored.append(Ignored(url=file.url, reason=reason))
        else:
            folder = "" if name.by_pattern else shared_folder(file.url.rpartition("/")[0], options)
            members[folder, name.tile].append((file, name))
    for key, group in list(members.items()):
        if all(name.role not in (None, "image") for _, name in group):
            reason = "its name marks a noise map or a mask, and no image has the same name"
            ignored += [Ignored(url=file.url, reason=reason) for file, _ in members.pop(key)]
    names = {key: _group_name(key[0], *group[0], options) for key, group in members.items()}
    uses = Counter(names.values())
    groups = [
        FileGroup(
            name=name if uses[name] == 1 else f"{name}~{fingerprint(redact(key[0]))[:8]}",
            urls=tuple(file.url for file, _ in members[key]),
            fingerprint=files_fingerprint([file for file, _ in members[key]]),
            size_bytes=sum(file.size_bytes for file, _ in members[key]),
        )
        for key, name in names.items()
    ]
    return sorted(groups, key=lambda group: group.name), ignored


def nothing_to_read(inputs: tuple[str, ...], ignored: list[Ignored]) -> InputError:
    reasons = "".join(f"\n  {redact(item.url)}: {item.reason}" for item in ignored[:5])
    if any("name marks" in item.reason for item in ignored):
        reasons += '\nIf a name misleads, set roles = { WORD = "image" } in a survey.toml.'
    return InputError(f"{redact(inputs[0])}: found no FITS image to read.{reasons}")


def _why_ignored(file: Listed, name: FileName, exclude: tuple[str, ...]) -> str | None:
    for pattern in exclude:
        if fnmatch.fnmatch(file.name, pattern) or fnmatch.fnmatch(file.url, f"*/{pattern}"):
            return f"it matches the excluded pattern {pattern}"
    if not FITS_SUFFIX.search(file.name) and (
        _OTHER_FILE.search(file.name) or not file.named_outright
    ):
        return "it is not named like a FITS file"
    if name.role == "ignore":
        return "its name marks a PSF, a catalog (see --catalog) or another by-product"
    return None


def _group_name(folder: str, file: Listed, name: FileName, options: SurveyOptions) -> str:
    below = "" if name.by_pattern else shared_folder(file.relative_folder, options)
    return f"{below}/{name.tile}".strip("/") or redact(folder).rpartition("/")[2] or "image"


def files_fingerprint(files: list[Listed]) -> str:
    return fingerprint([(file.name, file.size_bytes, file.version) for file in files])
