"""Group files into tiles: by their names, and then bands of one field by their footprints."""

import fnmatch
import re
from collections import Counter, defaultdict

from lensfinder.errors import InputError, redact
from lensfinder.io.files import fingerprint
from lensfinder.io.globbing import Listed, files_fingerprint, files_origin, plain_path
from lensfinder.surveys.images.archive_names import with_archive_maps
from lensfinder.surveys.images.file_names import FITS_SUFFIX, FileName, parse_name, shared_folder
from lensfinder.surveys.images.footprints import same_fields
from lensfinder.surveys.images.tiles import FileGroup, Ignored
from lensfinder.surveys.options import SurveyOptions

# A shell's `*` names these outright too. Any other file named outright is tried as FITS.
_OTHER_FILE = re.compile(r"\.(e?csv|tsv|txt|md|json|reg|vot|xml|parquet|png|jpe?g|pdf|log)$", re.I)


def group_files(
    files: list[Listed],
    options: SurveyOptions,
    exclude: tuple[str, ...] = (),
    *,
    cutouts: bool = False,
) -> tuple[list[FileGroup], list[Ignored]]:
    """With `cutouts`, the files are to be scored one by one and their positions may be nominal."""
    members: dict[tuple[str, str], list[tuple[Listed, FileName]]] = defaultdict(list)
    ignored = []
    parsed = {file.url: parse_name(file.url, options) for file in files}
    for file in files:
        if reason := _why_ignored(file, parsed[file.url], exclude):
            ignored.append(Ignored(url=file.url, reason=reason))
            del parsed[file.url]
    parsed = with_archive_maps(parsed, options)
    for file in files:
        if name := parsed.get(file.url):
            folder = (
                ""
                if name.by_pattern
                else shared_folder(plain_path(file.url).rpartition("/")[0], options)
            )
            members[folder, name.tile].append((file, name))
    for key, group in list(members.items()):
        if all(name.role not in (None, "image") for _, name in group):
            reason = "its name marks a noise map or a mask, and no image has the same name"
            if key[1].startswith("ADP."):
                reason = "its header marks a noise map or a mask, and no image goes with it"
            ignored += [Ignored(url=file.url, reason=reason) for file, _ in members.pop(key)]
    keys = list(members)
    images = [{f.url: n.band for f, n in members[key] if n.role in (None, "image")} for key in keys]
    for first, *others in same_fields(images, options, cutouts=cutouts):
        joined = [pair for index in others for pair in members.pop(keys[index])]
        members[keys[first]] = sorted(members[keys[first]] + joined, key=lambda pair: pair[0].url)
    names = {key: _group_name(key[0], *group[0], options) for key, group in members.items()}
    uses = Counter(names.values())
    groups = [
        FileGroup(
            name=name if uses[name] == 1 else f"{name}~{fingerprint(redact(key[0]))[:8]}",
            urls=tuple(file.url for file, _ in members[key]),
            fingerprint=files_fingerprint([file for file, _ in members[key]]),
            origin=files_origin([file for file, _ in members[key]]),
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
        if fnmatch.fnmatch(file.name, pattern) or fnmatch.fnmatch(
            plain_path(file.url), f"*/{pattern}"
        ):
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
