"""What a file's name says: its tile, its band and whether it is an image, a noise map or a mask."""

import re
from dataclasses import dataclass

from lensfinder.io.globbing import base_name, plain_path
from lensfinder.surveys.images.bands import WORD_BREAK, band_of_label, band_of_word
from lensfinder.surveys.options import Role, SurveyOptions
from lensfinder.surveys.presets import GENERIC, preset_named, recognise

FITS_SUFFIX = re.compile(r"(\.(fits?|fts)(\.(fz|gz|bz2))*|\.fz)$", re.IGNORECASE)

_WORDS: dict[Role, str] = {
    "image": "sci science image img flux bgsub drz drc i2d",
    "rms": "rms err error sigma sig noise noisemap unc uncert",
    "variance": "var variance",
    "weight": "weight weights wei wht wgt wt wtmap weightmap ivar invvar ivm",
    "mask": "mask masks msk maskbits flag flags flg dq dqmask",
    "ignore": "psf psfs seg segm segmap cat catalog catalogue tractor bkg bgmod background "
    "expmap nexp resid residual realization realizations realisation realisations fractions",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
_MAP_FOLDERS = ("weight", "weights", "wht", "ivar", "invvar", "variance", "rms", "mask", "masks")
_BAND_FOLDER = re.compile(r"(hsc-|band[-_]?)(\w{1,2})", re.IGNORECASE)


@dataclass(frozen=True)
class FileName:
    tile: str
    band: str | None
    role: Role | None
    # A pattern names the tile outright, so its files may lie in any folders.
    by_pattern: bool = False
    # The band as a pattern found it, such as 'DES-G'.
    label: str | None = None


def role_of_label(label: str, options: SurveyOptions) -> Role | None:
    """The role in a label such as 'VIS_RMS'. Any word beats 'image', and 'ignore' beats all."""
    words = WORD_BREAK.split(label)
    roles = [role for word in words if (role := _role_of_word(word, options))]
    if "variance" in roles and {"inv", "inverse"} & {word.lower() for word in words}:
        return "weight"
    return max(reversed(roles), key=lambda r: (r == "ignore", r != "image"), default=None)


def parse_name(url: str, options: SurveyOptions) -> FileName:
    name = base_name(url)
    preset = preset_named(options.survey) if options.survey else recognise(name, {})
    if preset.name != GENERIC:
        options = options.over(preset)
    for pattern in options.file_patterns or ():
        if match := re.search(pattern, name, re.IGNORECASE):
            label, word = match.groupdict().get("band"), match.groupdict().get("role")
            band = label and (band_of_label(label, options) or label)
            return FileName(match["tile"], band, _role_in_pattern(word, options), True, label)
    parsed = _parse_words(FITS_SUFFIX.sub("", name), options)
    folder = plain_path(url).removesuffix(name).rstrip("/").rpartition("/")[2]
    band = parsed.band or band_of_word(re.sub(r"(?i)^(hsc-|band[-_]?)", "", folder), options)
    in_map_folder = folder.lower() in _MAP_FOLDERS
    role = parsed.role or (_role_of_word(folder, options) if in_map_folder else None)
    return FileName(parsed.tile, band, role)


def shared_folder(folder: str, options: SurveyOptions) -> str:
    """`folder` without the parts, such as 'r' or 'weights', that only sort one tile's files."""
    return "/".join(
        part
        for part in folder.split("/")
        if not (band_of_word(part, options) or _BAND_FOLDER.fullmatch(part))
        and not (_role_of_word(part, options) or _role_of_word(part.removesuffix("s"), options))
    )


def _role_in_pattern(word: str | None, options: SurveyOptions) -> Role | None:
    """A pattern's role group is the product type, so one that is not known is not an image."""
    return (_role_of_word(word, options) or "ignore") if word else None


def _role_of_word(word: str, options: SurveyOptions) -> Role | None:
    own = {key.lower(): role for key, role in (options.roles or {}).items()}
    return own.get(word.lower()) or _ROLES.get(word.lower())


def _parse_words(stem: str, options: SurveyOptions) -> FileName:
    """Take the role words and the last band word out of a name; the rest names the tile."""
    pieces = re.findall(r"([^A-Za-z0-9]*)([A-Za-z0-9]+|$)", stem)
    words = [word for _, word in pieces]
    bands = [(i, band) for i, word in enumerate(words) if (band := band_of_word(word, options))]
    taken = [i for i, word in enumerate(words) if _role_of_word(word, options)]
    if words[0].lower() == "noise":
        taken = taken[1:]  # a field of noise, not the noise of a field
    taken += [i + 1 for i in taken if words[i + 1].lower() == "map"]
    taken += [i - 1 for i in taken if words[i - 1].lower() in ("inv", "inverse")]
    role = role_of_label(" ".join(words[i] for i in taken), options)
    taken += [index for index, _ in bands[-1:]]
    tile = "".join("".join(piece) for i, piece in enumerate(pieces) if i not in taken)
    return FileName(tile.lstrip("_.- "), bands[-1][1] if bands else None, role)
