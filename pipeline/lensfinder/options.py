"""How an option of a command is described, and the options that several commands share.

`--help` imports this module, so it imports only the standard library.
"""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

if TYPE_CHECKING:
    from distributed import Client

InMemory = Literal["table", "remembered table", "array"]


class Option:
    """Makes a parameter `Annotated` with it an option of the command line and of the flow.

    `metavar` stands for its value in `--help`, and `panel` is its heading there. On the command
    line it may be given again if `repeats`, and must be given if `required`. `bounds` are
    pydantic's `ge`, `gt`, `le` and `lt`. In Python, it takes what `in_memory` says in place of a
    path; a run keeps a copy of a table that it remembers.
    """

    def __init__(
        self,
        help: str,
        metavar: str | None = None,
        *,
        panel: str | None = None,
        repeats: bool = False,
        required: bool = False,
        in_memory: InMemory | None = None,
        **bounds: float,
    ) -> None:
        self.help, self.metavar, self.panel = help, metavar, panel
        self.repeats, self.required, self.bounds = repeats, required, bounds
        self.in_memory = in_memory


class Argument(Option):
    """Given on the command line by its position."""


Location = str | os.PathLike[str]
Locations = Location | Iterable[Location]
Words = str | Sequence[str]
Rates = float | str | Sequence[float | str]
Device = Literal["auto", "cpu", "cuda"]
Keep = Literal["all", "compact", "candidates"]
Until = Literal["stamps", "candidates"]
InstrumentName = Literal["ground", "space", "challenge-ground", "challenge-space"]
type DaskClient = Client | None


def split_words(given: object) -> list[str]:
    """The words of "g,r", of "g r" and of a sequence of such texts or of numbers."""
    texts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [word for text in texts for word in str(text).replace(",", " ").split()]


RunArgument = Annotated[Location, Argument("The folder that a search wrote.", "RUN")]
Inputs = Annotated[
    Locations, Argument("Files, folders, globs, URLs or a survey.toml.", "INPUT...", repeats=True)
]
CatalogOption = Annotated[
    Locations | None,
    Option(
        "Score these objects instead of detecting sources.",
        "TABLE",
        repeats=True,
        in_memory="table",
    ),
]
SurveyOption = Annotated[
    Location | None, Option("A preset or a survey.toml. Default: recognised.", "NAME|FILE")
]
ModelOption = Annotated[
    Location | None,
    Option(
        "Default: a resumed run's own, or else chosen from the bands and the resolution.",
        "space|ground|FOLDER",
    ),
]
Overwrite = Annotated[
    bool,
    Option("Replace files that this command did not write or that were edited. Never an input."),
]
Seed = Annotated[
    int, Option("No seed repeats what a shipped model was trained on.", ge=0, lt=2**48)
]
PsfFwhm = Annotated[
    float | None,
    Option("In arcsec, for every band. Default: measured from stars, band by band.", ge=0.02, le=5),
]

Fpr = Annotated[
    Rates | None,
    Option(
        "False-positive rate; repeat it or use commas for several. "
        "Default: 1e-2, 1e-3 and 1e-4, as far as the null supports them.",
        "RATE",
        repeats=True,
    ),
]
NullOption = Annotated[
    Location | None,
    Option(
        "The non-lenses that rates refer to; FILE is a table or another run. "
        "Default: survey, or simulated for a field too small for any default rate.",
        "survey|simulated|FILE",
        in_memory="remembered table",
    ),
]
Top = Annotated[int | None, Option("List at most the best N candidates.", "N")]
Known = Annotated[
    Location | None,
    Option(
        "Known lenses to mark and to leave out of the null.", "FILE", in_memory="remembered table"
    ),
]
Clear = Annotated[
    Words | None,
    Option(
        "Forget options that the run remembers from earlier commands, as in --clear top.",
        "OPTION|all",
        repeats=True,
    ),
]

WHERE = "Where it runs"
Workers = Annotated[
    int | None,
    Option(
        "Default: enough for the machine, and none for a tiny job.",
        panel=WHERE,
        ge=1,
        le=1024,
    ),
]
MembersAtOnce = Annotated[
    int | None,
    Option("Train so many members side by side. Default: one after another.", panel=WHERE, ge=1),
]
Scheduler = Annotated[str | None, Option("Use this Dask scheduler.", "ADDRESS", panel=WHERE)]
DeviceOption = Annotated[
    Device, Option("auto uses any GPUs, unless a search is short.", panel=WHERE)
]


class Reading(TypedDict, total=False):
    """How to read the files. Other settings need a survey.toml. None is unset."""

    pixel_scale: Annotated[float | None, Option("Arcseconds a pixel, for images without a WCS.")]
    bands: Annotated[
        Words | None, Option("Name a cube's planes or unlabelled images, in order: g,r,i.")
    ]
    use_bands: Annotated[Words | None, Option("Use these bands and no others: g,r.")]
    band_from: Annotated[
        Literal["name", "header"] | None,
        Option("Which to believe when a file's name and header give different bands."),
    ]
    hdu: Annotated[
        int | str | None, Option("The HDU, or the HDF5 or Zarr array, that holds the image.")
    ]
    exclude: Annotated[
        Words | None, Option("Leave out files whose names match this glob pattern.", repeats=True)
    ]
    zero_point: Annotated[float | None, Option("The AB zero point, for magnitude cuts.")]
    detection_sigma: Annotated[float | None, Option("The detection threshold. Default: 7.")]
    min_mag: Annotated[float | None, Option("Drop objects brighter than this.")]
    max_mag: Annotated[float | None, Option("Drop objects fainter than this.")]
    min_size: Annotated[float | None, Option("Drop objects whose radius is under this, in arcsec.")]
    max_size: Annotated[float | None, Option("Drop objects whose radius is over this, in arcsec.")]
    drop_stars: Annotated[bool, Option("Drop point sources.")]
    where: Annotated[
        str | None,
        Option('Score only the rows that meet this, as in "Z_B > 0.2 and MASK == 0".', "CONDITION"),
    ]
    keep_columns: Annotated[
        Words | None,
        Option(
            "The catalog's columns to carry into the results: Z_B,MAG_*.", "NAMES", repeats=True
        ),
    ]
    mask: Annotated[
        Locations | None,
        Option("Leave out this sky: DS9 regions, a MOC or HealSparse.", "FILE", repeats=True),
    ]
    within: Annotated[Locations | None, Option("Search only this sky.", "FILE", repeats=True)]
    id_column: Annotated[str | None, Option("The catalog's id column.")]
    ra_column: Annotated[str | None, Option("The catalog's right ascension column.")]
    dec_column: Annotated[str | None, Option("The catalog's declination column.")]
    mag_column: Annotated[str | None, Option("The catalog's magnitude column.")]
