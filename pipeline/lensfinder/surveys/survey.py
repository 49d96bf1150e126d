"""A survey: the user's files, grouped into tiles by name alone."""

import fnmatch
import re
from collections import Counter, defaultdict
from typing import Any

from lensfinder.errors import InputError, redact
from lensfinder.storage.files import Location, absolute, fingerprint
from lensfinder.surveys.listing import Listed, Locations, as_list, list_files
from lensfinder.surveys.names import FITS_SUFFIX, FileName, parse_name, shared_folder
from lensfinder.surveys.options import SETTING_NAMES
from lensfinder.surveys.rules import Frozen, Rules
from lensfinder.surveys.survey_file import Sources, checked, read_survey_file
from lensfinder.surveys.table_files import TABLE_SUFFIX

# A shell's `*` names these outright too. Any other file named outright is tried as FITS.
_OTHER_FILE = re.compile(r"\.(e?csv|tsv|txt|md|json|reg|vot|xml|parquet|png|jpe?g|pdf|log)$", re.I)


class Ignored(Frozen):
    """A file, or one HDU of it, that is not used."""

    url: str
    reason: str
    hdu: int | None = None


class FileGroup(Frozen):
    """The files that hold one tile's bands, noise maps and masks."""

    name: str
    urls: tuple[str, ...]
    fingerprint: str
    size_bytes: int


class Survey(Frozen):
    sources: Sources
    rules: Rules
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
    sources, rules = gather_settings(inputs, survey=survey, catalog=catalog, **settings)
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
    groups, ignored = group_files(files, rules, sources.exclude)
    if not groups:
        raise nothing_to_read(sources.inputs, ignored)
    return Survey(
        sources=sources,
        rules=rules,
        groups=groups,
        catalogs=catalog_urls,
        catalog_fingerprint=files_fingerprint(catalogs) if catalogs else "",
        ignored=tuple(ignored),
    )


def gather_settings(inputs: Locations, **options: Any) -> tuple[Sources, Rules]:
    """Merge a survey.toml, if there is one, with the options that override it."""
    places, preset = as_list(inputs), as_list(options.pop("survey", None))
    files = [place for place in places + preset if place.lower().endswith(".toml")]
    if len(set(files)) > 1:
        raise InputError(f"Give one survey.toml, not {', '.join(map(redact, files))}.")
    settings = read_survey_file(files[0]) if files else {}
    options["survey"] = next((name for name in preset if name not in files), None)
    options["catalog"] = [absolute(place) for place in as_list(options.get("catalog"))]
    options["inputs"] = [absolute(place) for place in places if place not in files]
    for key, value in options.items():
        if value is not None and value is not False and value not in ([], ()):
            settings[SETTING_NAMES.get(key, key)] = value
    sources, rules = checked(settings, "the options")
    if not sources.inputs:
        where = f"{redact(files[0])} sets no `inputs`, and no" if files else "No"
        raise InputError(f"{where} files were given. Name FITS files, folders, globs or URLs.")
    return sources, rules


def group_files(
    files: list[Listed], rules: Rules, exclude: tuple[str, ...] = ()
) -> tuple[list[FileGroup], list[Ignored]]:
    members: dict[tuple[str, str], list[tuple[Listed, FileName]]] = defaultdict(list)
    ignored = []
    for file in files:
        name = parse_name(file.url, rules)
        if reason := _why_ignored(file, name, exclude):
            ignored.append(Ignored(url=file.url, reason=reason))
        else:
            folder = "" if name.by_pattern else shared_folder(file.url.rpartition("/")[0], rules)
            members[folder, name.tile].append((file, name))
    for key, group in list(members.items()):
        if all(name.role not in (None, "image") for _, name in group):
            reason = "its name marks a noise map or a mask, and no image has the same name"
            ignored += [Ignored(url=file.url, reason=reason) for file, _ in members.pop(key)]
    names = {key: _group_name(key[0], *group[0], rules) for key, group in members.items()}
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


def _group_name(folder: str, file: Listed, name: FileName, rules: Rules) -> str:
    below = "" if name.by_pattern else shared_folder(file.relative_folder, rules)
    return f"{below}/{name.tile}".strip("/") or redact(folder).rpartition("/")[2] or "image"


def files_fingerprint(files: list[Listed]) -> str:
    return fingerprint([(file.name, file.size_bytes, file.version) for file in files])
