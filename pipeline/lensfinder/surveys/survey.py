"""A survey: the user's files, grouped into tiles, and the options for reading them."""

from typing import Any

from lensfinder.errors import InputError, redact
from lensfinder.io.files import Location, absolute
from lensfinder.io.globbing import Locations, as_list, list_files
from lensfinder.surveys.catalogs.finding import Catalogs, find_catalogs
from lensfinder.surveys.images.grouping import group_files, nothing_to_read
from lensfinder.surveys.images.tiles import FileGroup, Ignored
from lensfinder.surveys.options import SETTING_NAMES, SurveyOptions
from lensfinder.surveys.survey_file import InputPaths, checked, read_survey_file


class Survey(Catalogs):
    sources: InputPaths
    groups: list[FileGroup]
    masks: tuple[str, ...] = ()
    regions: tuple[str, ...] = ()
    """The files of `--mask`, and those of `--within`."""
    ignored: tuple[Ignored, ...] = ()


def load_survey(
    inputs: Locations,
    *,
    survey: Location | None = None,
    catalog: Locations | None = None,
    **settings: Any,
) -> Survey:
    """Find and group the files.

    `inputs` are files, folders, globs, URLs or a survey.toml; `survey` is a preset's name or a
    survey.toml. `settings` are the keys of `Reading` or of a survey.toml. They override the
    file, and those that are None, False or empty count as not given.
    """
    sources, options = gather_settings(inputs, survey=survey, catalog=catalog, **settings)
    tables = find_catalogs(sources.catalog, options)
    masks, regions = (tuple(f.url for f in list_files(p)) for p in (sources.mask, sources.within))
    taken = {*tables.catalogs, *masks, *regions}
    files = [file for file in list_files(sources.inputs) if file.url not in taken]
    groups, ignored = group_files(files, options, sources.exclude)
    if not groups:
        raise nothing_to_read(sources.inputs, ignored)
    return Survey(
        **dict(tables),
        sources=sources,
        groups=groups,
        masks=masks,
        regions=regions,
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
    for key in "catalog", "mask", "within":
        given[key] = [absolute(place) for place in as_list(given.get(key))]
    given["inputs"] = [absolute(place) for place in places if place not in files]
    for key, value in given.items():
        if value is not None and value is not False and value not in ([], ()):
            settings[SETTING_NAMES.get(key, key)] = value
    sources, options = checked(settings, "the options")
    if not sources.inputs:
        where = f"{redact(files[0])} sets no `inputs`, and no" if files else "No"
        raise InputError(f"{where} files were given. Name FITS files, folders, globs or URLs.")
    return sources, options
