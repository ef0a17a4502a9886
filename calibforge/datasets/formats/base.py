"""What every format is given."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import orjson

from calibforge.datasets.selection import Split
from calibforge.datasets.task_folder import domain_of
from calibforge.datasets.trajectories import Trajectory
from calibforge.log.reader import LogReader
from calibforge.rounds.state import Candidate


@dataclass(frozen=True)
class ExportedTask:
    state: Candidate
    split: Split
    usd: dict[str, float]
    """All that was spent on it, by role."""
    trajectories: list[Trajectory]
    """Those that passed the filters."""

    def labels(self, trajectory: Trajectory) -> dict[str, Any]:
        """None is ever null, as a column's type is inferred from the first rows."""
        return {
            "id": trajectory.id,
            "task": self.state.id,
            "domain": domain_of(self.state) or "",
            "strategy": self.state.policy.strategy,
            "model": trajectory.model,
            "passed": trajectory.passed,
            "reward": float(trajectory.rollout.verdict.reward or 0),
            "ending": trajectory.rollout.ending,
            "demo": self.state.demo,
        }


@dataclass(frozen=True)
class Job:
    reader: LogReader
    folder: Path
    """Empty at first."""
    is_split: bool
    string_arguments: bool


class Format(ABC):
    """Writes one task at a time. Its part of the dataset card is `texts/NAME.md`."""

    has_trajectories: ClassVar[bool] = True
    fits_one_file: ClassVar[bool] = False

    def __init__(self, job: Job) -> None:
        self.job = job

    @abstractmethod
    def add(self, task: ExportedTask) -> None: ...

    def finish(self, splits: list[Split]) -> None:  # noqa: B027
        """Called after the last task, with the splits that got any."""

    def append_row(self, name: str, row: dict[str, Any]) -> None:
        with (self.job.folder / name).open("ab") as file:
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))

    def write_json(self, name: str, value: dict[str, Any]) -> None:
        self.write(name, orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))

    def write(self, name: str, data: bytes) -> None:
        path = self.job.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
