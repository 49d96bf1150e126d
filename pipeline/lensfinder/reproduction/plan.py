"""The options of `reproduce`, and the rows of the table in the order in which they are run."""

from typing import Any, Literal, NamedTuple, Self

from pydantic import field_validator, model_validator

from lensfinder.errors import redact_values
from lensfinder.io.files import absolute
from lensfinder.options import split_words
from lensfinder.records import Options
from lensfinder_core.training.recipes import Recipe

PLAN_RECORD = "reproduction.json"
DATA = ("space", "ground")
# The most telling come first. "ours" is the default architecture of `train`; "-r" has one band.
ROW_NAMES = ("baseline", "residual", "views", "baseline-r", "invariant", "ours", "ours-r")


class CommitteeSpec(NamedTuple):
    """One committee. `data` is "space" or "ground", and `band` the only one it sees, if any."""

    data: str
    architecture: str
    band: str | None
    members: int

    @property
    def name(self) -> str:
        return "-".join(filter(None, (self.data, self.architecture, self.band)))


class Plan(Options):
    """What all the rows of one table have in common."""

    space: str | None = None
    ground: str | None = None
    space_test: str | None = None
    ground_test: str | None = None
    count: int = 20_000
    recipe: Literal["paper", "fast"] = "paper"
    epochs: float | None = None
    passes: Literal[1, 8] = 8
    seed: int = 0

    @field_validator("space", "ground", "space_test", "ground_test", mode="before")
    @classmethod
    def _from_any_folder(cls, given: Any) -> Any:
        return given and absolute(given)

    @model_validator(mode="after")
    def _tests_follow_training(self) -> Self:
        for data in DATA:
            if getattr(self, f"{data}_test") and not getattr(self, data):
                raise ValueError(f"--{data}-test needs --{data}")
        return self

    @property
    def is_simulated(self) -> bool:
        return not (self.space or self.ground)

    def data(self) -> list[str]:
        return [data for data in DATA if self.is_simulated or getattr(self, data)]

    def record(self) -> str:
        """The text of `PLAN_RECORD`."""
        public = self.model_copy(update=redact_values(self.model_dump()))
        return public.model_dump_json(indent=1) + "\n"


class ChosenRows(Options):
    """The rows to run now, and the sizes of their committees."""

    members: int
    single: tuple[str, ...] | None
    only: tuple[str, ...] | None

    @field_validator("single", "only", mode="before")
    @classmethod
    def _known_rows(cls, given: Any) -> Any:
        names = None if given is None else split_words(given)
        if set(names or ()) - set(ROW_NAMES):
            raise ValueError(f"got {given!r}, and expected some of {', '.join(ROW_NAMES)}")
        return names

    def entries(self, plan: Plan) -> list[CommitteeSpec]:
        entries = []
        for row in ROW_NAMES if self.only is None else self.only:
            name, _, band = row.partition("-")
            architecture = Recipe().architecture(0) if name == "ours" else name
            members = 1 if row in (self.single or ()) else self.members
            entries += [
                CommitteeSpec(data, architecture, band or None, members)
                for data in plan.data()
                if data == "ground" or not band
            ]
        return entries
