"""The commands that the round manager gives to actors."""

from dataclasses import dataclass
from typing import Literal

from calibforge.log.events import RolloutFinished, Solver


@dataclass(frozen=True)
class Write:
    """Draft revision 1, or make the next revision."""

    candidate: str
    revision: int
    repairs: int

    @property
    def key(self) -> str:
        return f"{self.candidate}/r{self.revision}/author/{self.repairs}"


@dataclass(frozen=True)
class Validate:
    candidate: str
    revision: int

    @property
    def key(self) -> str:
        return f"{self.candidate}/r{self.revision}/judge/validate"


@dataclass(frozen=True)
class Review:
    candidate: str
    revision: int

    @property
    def key(self) -> str:
        return f"{self.candidate}/r{self.revision}/judge/review"


@dataclass(frozen=True)
class Solve:
    candidate: str
    revision: int
    role: Literal["solver", "teacher"]
    solver: Solver
    sample: int

    @property
    def key(self) -> str:
        return f"{self.candidate}/r{self.revision}/{self.role}/{self.solver.name}/{self.sample}"


@dataclass(frozen=True)
class Examine:
    candidate: str
    revision: int
    rollout: RolloutFinished

    @property
    def key(self) -> str:
        return f"{self.candidate}/r{self.revision}/judge/{self.rollout.model}/{self.rollout.sample}"


Job = Write | Validate | Review | Solve | Examine
