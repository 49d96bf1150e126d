"""The options of `train`, and the recipe that they make."""

from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from lensfinder.bundles.architectures import OWN
from lensfinder.records import Options
from lensfinder.training.designs import PUBLISHED, SMALL, preprocessing_of
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.training.recipes import GPU_BATCH, RECIPES, Recipe, RecipeName

InstrumentName = Literal["ground", "space", "challenge-ground", "challenge-space"]

_ONLY_IN_ROUNDS = ("shared_rounds", "member_rounds", "steps")
_NOT_IN_ROUNDS = ("epochs", "passes")
_COUNTS = ("members", "stamps", "learning_rate", "held_out", "seed")


class TrainSettings(Options):
    """The options of `lensfinder train`. None stands for the recipe's own value."""

    instrument: InstrumentName | None = None
    data: str | None = None
    labels: str | None = None
    galaxies: str | None = None
    survey: str | None = None
    reading: dict[str, Any] = {}
    radii: Literal["with", "without", "only"] | None = None
    architecture: tuple[str, ...] | None = Field(default=None, min_length=1)
    recipe: RecipeName | None = None
    start: str | None = None
    colours_only: bool = False
    members: int | None = Field(default=None, ge=1, le=50)
    shared_rounds: int | None = Field(default=None, ge=0, le=10_000)
    member_rounds: int | None = Field(default=None, ge=1, le=10_000)
    stamps: int | None = Field(default=None, ge=64)
    steps: int | None = Field(default=None, ge=1)
    batch_size: int | None = Field(default=None, ge=2, le=65_536)
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    epochs: float | None = Field(default=None, gt=0, le=100_000)
    passes: Literal[1, 8] | None = None
    held_out: int | None = Field(default=None, ge=100, le=10_000_000)
    seed: int | None = Field(default=None, ge=0, lt=2**48)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    workers: int | None = Field(default=None, ge=1)
    scheduler: str | None = None

    @field_validator("architecture", mode="before")
    @classmethod
    def _known_architectures(cls, given: Any) -> Any:
        names = given.replace(",", " ").split() if isinstance(given, str) else given
        known = (*SMALL, *PUBLISHED, *OWN)
        if names is not None and not (
            isinstance(names, list | tuple) and all(name in known for name in names)
        ):
            raise ValueError(
                f"got {given!r}, and expected some of {', '.join(known)}, or a name given to "
                "lensfinder.register_architecture"
            )
        return names

    @field_validator("reading")
    @classmethod
    def _only_those_given(cls, reading: dict[str, Any]) -> dict[str, Any]:
        return {name: v for name, v in reading.items() if v is not None and v is not False}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.instrument is None) == (self.data is None):
            raise ValueError("give either --instrument, to train on simulations, or --data")
        if self.instrument not in INSTRUMENTS and self.radii in ("with", "only"):
            raise ValueError("radius networks need --instrument ground or --instrument space")
        if self.galaxies and (self.instrument not in INSTRUMENTS or self.recipe_name != "rounds"):
            raise ValueError("--galaxies needs --instrument ground or space, and --recipe rounds")
        if self.instrument and (self.labels or self.survey or self.reading):
            raise ValueError("--labels and the options on reading files apply only with --data")
        return self

    @model_validator(mode="after")
    def _options_fit_the_recipe(self) -> Self:
        names, in_rounds = self.architecture or (), self.recipe_name == "rounds"
        if self.colours_only and not self.start:
            raise ValueError("--colours-only needs a model to --start from")
        if self.start and names:
            raise ValueError("--start gives the architecture, so leave --architecture out")
        if in_rounds and (len(names) > 1 or set(names) - set(SMALL)):
            raise ValueError(f"--recipe rounds trains one of {', '.join(SMALL)}")
        for name in _NOT_IN_ROUNDS if in_rounds else _ONLY_IN_ROUNDS:
            if getattr(self, name) is not None:
                wanted = "fast or paper" if in_rounds else "rounds"
                raise ValueError(f"--{name.replace('_', '-')} applies only with --recipe {wanted}")
        if len({preprocessing_of(name, Recipe()) for name in names}) > 1:
            raise ValueError(
                f"{', '.join(names)} take different input, so cannot share a committee"
            )
        if len(names) > (self.members or Recipe.members):
            raise ValueError(f"{len(names)} architectures need at least as many --members")
        return self

    @property
    def recipe_name(self) -> RecipeName:
        names = self.architecture or ()
        return self.recipe or ("rounds" if len(names) < 2 and set(names) <= set(SMALL) else "fast")

    def resolved(self, *, on_gpu: bool = False) -> Recipe:
        recipe = RECIPES[self.recipe_name]
        usual = GPU_BATCH if on_gpu and recipe.epochs is None else recipe.batch_size
        recipe = recipe.in_batches_of(self.batch_size or usual)
        names = self.architecture or recipe.architectures
        return replace(
            recipe, architectures=names, colours_only=self.colours_only, **self._counts()
        )

    def command(self) -> str:
        source = f"--instrument {self.instrument}" if self.instrument else "--data SET"
        given = {
            "architecture": ",".join(self.architecture or ()),
            "recipe": self.recipe,
            "start": self.start and "START",
            "galaxies": self.galaxies and "GALAXIES",
            "batch_size": self.batch_size,
        }
        given = {name: value for name, value in given.items() if value} | self._counts()
        options = [f"--{name.replace('_', '-')} {value}" for name, value in given.items()]
        options += ["--colours-only"] * self.colours_only
        return " ".join(["lensfinder train", source, *options, "--out MODEL"])

    def _counts(self) -> dict[str, Any]:
        return self.model_dump(
            include={*_COUNTS, *_ONLY_IN_ROUNDS, *_NOT_IN_ROUNDS}, exclude_none=True
        )
