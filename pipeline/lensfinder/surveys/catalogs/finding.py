"""The tables that the user's `--catalog` stands for."""

import re
from collections.abc import Sequence

from lensfinder.errors import InputError, redact
from lensfinder.io.globbing import files_fingerprint, list_files
from lensfinder.io.table_files import TABLE_SUFFIX
from lensfinder.records import Record
from lensfinder.surveys.catalogs.hats import HatsCatalog
from lensfinder.surveys.catalogs.where import parse_where
from lensfinder.surveys.options import SurveyOptions

# Euclid's other tables have the same objects without positions, and its mosaics may lie beside.
_EUCLID_CATALOG, _EUCLID_FILE = re.compile(r"EUC_MER_FINAL-CAT_"), re.compile(r"EUC_")


class Catalogs(Record):
    """The user's tables, and the options for reading them."""

    options: SurveyOptions
    catalogs: tuple[str, ...] = ()
    hats: dict[str, HatsCatalog] = {}
    """Those of the `catalogs` that are HATS folders."""
    catalog_fingerprint: str = ""


def find_catalogs(places: Sequence[str], options: SurveyOptions) -> Catalogs:
    if (options.where or options.keep_columns) and not places:
        raise InputError("--where and --keep-columns refer to a catalog's columns. Give --catalog.")
    parse_where(options.where)
    hats = {
        p: found for p in places if not TABLE_SUFFIX.search(p) and (found := HatsCatalog.find(p))
    }
    listed = list_files([place for place in places if place not in hats])
    files = [file for file in listed if file.named_outright or TABLE_SUFFIX.search(file.name)]
    if any(_EUCLID_CATALOG.match(file.name) for file in files):
        files = [
            f for f in files if _EUCLID_CATALOG.match(f.name) or not _EUCLID_FILE.match(f.name)
        ]
    if places and not (files or hats):
        raise InputError(f"{redact(places[0])}: it holds no catalog files.")
    prints = [files_fingerprint(files)] * bool(files) + [h.fingerprint for h in hats.values()]
    return Catalogs(
        options=options,
        catalogs=(*(file.url for file in files), *hats),
        hats=hats,
        catalog_fingerprint="".join(prints),
    )
