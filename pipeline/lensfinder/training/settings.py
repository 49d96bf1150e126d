"""The options of `train`, and the recipe that they make."""

from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from lensfinder.architectures import OWN
from lensfinder.records import Options
from lensfinder.shipped.recipes import RECIPES
from lensfinder.training.designs import PUBLISHED, SMALL, design
from lensfinder_core.ensemble import Recipe
from lensfinder_core.members.recipe import MEMBER_RECIPES, MemberRecipe
from lensfinder_core.sim.instruments import INSTRUMENTS

InstrumentName = Literal["ground", "space", "challenge-ground", "challenge-space"]
RecipeName = Literal["rounds", "fast", "paper"]

_ONLY_IN_ROUNDS = ("shared_rounds", "member_rounds", "steps")
_NOT_IN_ROUNDS = ("epochs", "passes", "workers", "scheduler")
_COUNTS = ("members", *_ONLY_IN_ROUNDS, "stamps", "epochs", "passes", "held_out", "seed")


class TrainSettings(Options):
    """The options of `lensfinder train`. None stands for the recipe's own value."""

    instrument: InstrumentName | None = None
    data: str | None = None
    labels: str | None = None
    survey: str | None = None
    reading: dict[str, Any] = {}
    radii: Literal["with", "without", "only"] | None = None
    architecture: tuple[str, ...] | None = Field(default=None, min_length=1)
    recipe: RecipeName | None = None
    members: int | None = Field(default=None, ge=1, le=50)
    shared_rounds: int | None = Field(default=None, ge=0, le=10_000)
    member_rounds: int | None = Field(default=None, ge=1, le=10_000)
    stamps: int | None = Field(default=None, ge=64)
    steps: int | None = Field(default=None, ge=1)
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
        if self.instrument and (self.labels or self.survey or self.reading):
            raise ValueError("--labels and the options on reading files apply only with --data")
        return self

    @model_validator(mode="after")
    def _options_fit_the_recipe(self) -> Self:
        names, in_rounds = self.architecture or (), self.recipe_name == "rounds"
        if in_rounds and (len(names) > 1 or set(names) - set(SMALL)):
            raise ValueError(f"--recipe rounds trains one of {', '.join(SMALL)}")
        for name in _NOT_IN_ROUNDS if in_rounds else _ONLY_IN_ROUNDS:
            if getattr(self, name) is not None:
                wanted = "fast or paper" if in_rounds else "rounds"
                raise ValueError(f"--{name.replace('_', '-')} applies only with --recipe {wanted}")
        if len({design(name, 1, MEMBER_RECIPES["fast"]).preprocessing for name in names}) > 1:
            raise ValueError(
                f"{', '.join(names)} take different input, so cannot share a committee"
            )
        if len(names) > (self.members or MemberRecipe.members):
            raise ValueError(f"{len(names)} architectures need at least as many --members")
        return self

    @property
    def recipe_name(self) -> RecipeName:
        names = self.architecture or ()
        return self.recipe or ("rounds" if len(names) < 2 and set(names) <= set(SMALL) else "fast")

    def resolved(self) -> Recipe | MemberRecipe:
        changes, names = self._counts(), self.architecture
        if self.recipe_name == "rounds":
            changes |= {"architecture": names[0]} if names else {}
            return replace(Recipe(**RECIPES.get(self.instrument or "", {})), **changes)
        changes |= {"architectures": names} if names else {}
        return replace(MEMBER_RECIPES[self.recipe_name], **changes)

    def command(self) -> str:
        source = f"--instrument {self.instrument}" if self.instrument else "--data SET"
        given = {"architecture": ",".join(self.architecture or ()), "recipe": self.recipe}
        given = {name: value for name, value in given.items() if value} | self._counts()
        options = [f"--{name.replace('_', '-')} {value}" for name, value in given.items()]
        return " ".join(["lensfinder train", source, *options, "--out MODEL"])

    def _counts(self) -> dict[str, Any]:
        return self.model_dump(include=set(_COUNTS), exclude_none=True)
