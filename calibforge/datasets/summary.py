"""What an export took and what it left out. The card and the command both report from this."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from calibforge.datasets.formats.base import ExportedTask
from calibforge.datasets.task_folder import calibration_record, domain_of

if TYPE_CHECKING:
    from calibforge.novelty.contamination import Leak


@dataclass
class ExportSummary:
    benchmarks: list[tuple[str, int]]
    """Each one that was checked, with its number of tasks."""
    unchecked: list[str]
    """Benchmarks that the run named, and the export's config does not."""
    tasks: Counter[str] = field(default_factory=Counter)
    """By split, as are `trajectories`."""
    trajectories: Counter[str] = field(default_factory=Counter)
    dropped_tasks: Counter[str] = field(default_factory=Counter)
    dropped_trajectories: Counter[str] = field(default_factory=Counter)
    domains: Counter[str] = field(default_factory=Counter)
    strategies: Counter[str] = field(default_factory=Counter)
    solvers: Counter[str] = field(default_factory=Counter)
    teachers: Counter[str] = field(default_factory=Counter)
    leaks: "list[tuple[str, Leak]]" = field(default_factory=list)
    failed: int = 0
    demo: int = 0
    usd: float = 0

    def count(self, task: ExportedTask) -> None:
        state = task.state
        self.tasks[task.split] += 1
        self.trajectories[task.split] += len(task.trajectories)
        self.domains[domain_of(state) or "none"] += 1
        self.strategies[state.policy.strategy] += 1
        self.solvers.update(
            {str(solver["model"]) for solver in calibration_record(state)["solvers"].values()}
        )
        self.teachers.update({trajectory.model for trajectory in task.trajectories})
        self.failed += sum(not trajectory.passed for trajectory in task.trajectories)
        self.demo += state.demo
        self.usd += sum(task.usd.values())

    def drops(self) -> list[str]:
        """A line for tasks and one for trajectories, if any were left out."""
        groups = {"Tasks left out": self.dropped_tasks, "Trajectories dropped": self.dropped_trajectories}
        return [
            f"{title}: {', '.join(f'{reason} {count:,}' for reason, count in counts.most_common())}"
            for title, counts in groups.items()
            if counts
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "tasks": self.tasks.total(),
            "trajectories": self.trajectories.total(),
            "splits": {
                split: {"tasks": tasks, "trajectories": self.trajectories[split]}
                for split, tasks in self.tasks.items()
            },
            "dropped_tasks": dict(self.dropped_tasks),
            "dropped_trajectories": dict(self.dropped_trajectories),
            "benchmarks": [name for name, _ in self.benchmarks],
            "leaks": [{"task": task, "message": str(leak)} for task, leak in self.leaks],
            "demo": bool(self.demo),
            "usd": round(self.usd, 6),
        }
