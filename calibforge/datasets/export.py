"""One pass over a run's retained tasks, holding one task in memory at a time."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from calibforge.datasets.destination import names_beside, staged_files, staged_folder
from calibforge.datasets.filters import TrajectoryFilter
from calibforge.datasets.formats import load_format
from calibforge.datasets.formats.base import ExportedTask, Job
from calibforge.datasets.selection import Selection, Split
from calibforge.datasets.summary import ExportSummary
from calibforge.datasets.task_folder import load_candidate
from calibforge.datasets.templates import render
from calibforge.datasets.trajectories import Trajectory, teacher_trajectories
from calibforge.errors import UsageError, WorkFailed
from calibforge.log.events import RunStarted
from calibforge.log.reader import LogReader
from calibforge.novelty.benchmarks import Benchmark, read_benchmarks
from calibforge.novelty.guard import logged_texts
from calibforge.novelty.texts import Texts
from calibforge.rounds.state import Candidate
from calibforge_sandbox.dockerfile import BASE_IMAGE

if TYPE_CHECKING:
    from calibforge.novelty.contamination import BenchmarkIndex

# One statement is one moment of the log. What it does not read never changes once a task is retained,
# so no transaction stays open to hold back a running daemon's checkpoints.
_RETAINED = """
SELECT id, finished, (
    SELECT json_group_object(role, usd) FROM (
        SELECT role, round(total(usd), 6) AS usd FROM spend WHERE candidate = id GROUP BY role ORDER BY role
    )
) FROM candidates WHERE status = 'retained'
"""


@dataclass(frozen=True)
class ExportSettings:
    format: str
    selection: Selection = field(default_factory=Selection)
    filter: TrajectoryFilter = field(default_factory=TrajectoryFilter)
    benchmarks: tuple[Path, ...] = ()
    string_arguments: bool = False


class Export:
    """The run as it is when this is created. Later events are not seen."""

    def __init__(self, reader: LogReader, settings: ExportSettings) -> None:
        """Raises UsageError for a benchmark that cannot be read, or a solver that the run never had."""
        self._reader, self._settings, self._format = reader, settings, load_format(settings.format)
        self._retained = sorted(reader.query(_RETAINED), key=lambda row: settings.selection.place(row[0]))
        _require_solver(reader, settings.selection.solver)
        benchmarks = read_benchmarks(settings.benchmarks)
        named = {Path(name).name for started in reader.events(RunStarted) for name in started.benchmarks}
        self._index = _index(benchmarks)
        self._summary = ExportSummary(
            benchmarks=[(benchmark.name, len(benchmark.tasks)) for benchmark in benchmarks],
            unchecked=sorted(named - {benchmark.name for benchmark in benchmarks}),
        )

    @property
    def retained(self) -> int:
        return len(self._retained)

    def write(
        self, out: Path, as_file: bool = False, on_task: Callable[[], None] = lambda: None
    ) -> ExportSummary:
        """Call it once. Raises WorkFailed if there is too little to export, and leaves `out` as it was."""
        settings, summary = self._settings, self._summary
        with (staged_files if as_file else staged_folder)(out) as folder:
            job = Job(self._reader, folder, settings.selection.test_fraction > 0, settings.string_arguments)
            writer, chosen = self._format(job), 0
            for candidate, distilled, usd in self._retained:
                split = settings.selection.split(candidate)
                is_full = split == "train" and chosen == settings.selection.size
                if state := self._choose(candidate, distilled, is_full):
                    chosen += split == "train"
                    task = ExportedTask(state, split, json.loads(usd), self._trajectories(state))
                    if task.trajectories or not self._format.has_trajectories:
                        writer.add(task)
                        summary.count(task)
                    else:
                        summary.dropped_tasks["no_trajectory"] += 1
                on_task()
            self._require_enough(chosen)
            splits: list[Split] = ["train", "test"] if summary.tasks["test"] else ["train"]
            writer.finish(splits)
            writer.write("README.md", self._card(job, splits, names_beside(out) if as_file else {}).encode())
        return summary

    def _choose(self, candidate: str, distilled: bool, is_full: bool) -> Candidate | None:
        reason: str | None
        if is_full:
            reason = "beyond_size"
        elif self._format.has_trajectories and not distilled:
            reason = "not_distilled_yet"
        else:
            state = load_candidate(self._reader, candidate)
            if not (reason := self._settings.selection.drop_reason(state) or self._decontaminate(state)):
                return state
        self._summary.dropped_tasks[reason] += 1
        return None

    def _decontaminate(self, state: Candidate) -> str | None:
        if not self._index:
            return None
        assert state.current
        leaks = self._index.leaks(logged_texts(self._reader, state.current.draft.files))
        if not (leaks or state.imported):
            # The clue is published too, and a task made from a benchmark's words is that benchmark's.
            leaks = self._index.leaks(Texts(state.clue.text), subject="the clue")
        self._summary.leaks += [(state.id, leak) for leak in leaks]
        return "contamination" if leaks else None

    def _trajectories(self, state: Candidate) -> list[Trajectory]:
        kept = []
        for trajectory in teacher_trajectories(self._reader, state) if self._format.has_trajectories else ():
            if reason := self._settings.filter.drop_reason(trajectory):
                self._summary.dropped_trajectories[reason] += 1
            else:
                kept.append(trajectory)
        return kept

    def _require_enough(self, chosen: int) -> None:
        summary, size = self._summary, self._settings.selection.size
        if not self._retained:
            problem = "the run has retained no task yet"
        elif size and chosen < size:
            problem = f"--size asks for {size:,} training tasks, and only {chosen:,} qualify"
        elif summary.tasks["train"]:
            return
        elif summary.tasks["test"]:
            problem = "every task fell into the test split; lower --test-fraction, or change --seed"
        elif summary.dropped_tasks["no_trajectory"] and not summary.dropped_trajectories:
            problem = "no task has a trajectory; the run needs roles.teacher to make them"
        else:
            problem = "nothing is left to export"
        leaks = [f"{task}: {leak}" for task, leak in summary.leaks]
        raise WorkFailed("\n".join([problem, *summary.drops(), *leaks]))

    def _card(self, job: Job, splits: list[Split], renamed: dict[str, str]) -> str:
        settings, has_trajectories = self._settings, self._format.has_trajectories
        chosen = asdict(settings.selection) | (asdict(settings.filter) if has_trajectories else {})
        return render(
            f"{settings.format}.md",
            summary=self._summary,
            splits=splits,
            is_split=job.is_split,
            has_trajectories=has_trajectories,
            string_arguments=settings.string_arguments,
            data_files={split: renamed.get(name := f"{split}.jsonl", name) for split in splits},
            base_image=BASE_IMAGE,
            settings={
                name.replace("_", " "): ", ".join(sorted(set(value))) if isinstance(value, tuple) else value
                for name, value in chosen.items()
                if value not in (None, ())
            },
        )


def _index(benchmarks: list[Benchmark]) -> "BenchmarkIndex | None":
    if not benchmarks:
        return None
    from calibforge.novelty.contamination import BenchmarkIndex

    return BenchmarkIndex(benchmarks)


def _require_solver(reader: LogReader, solver: str | None) -> None:
    if solver is None:
        return
    sql = "SELECT DISTINCT key FROM events, json_each(body, '$.tallies') WHERE kind = 'retained' ORDER BY key"
    if solver not in (known := [name for (name,) in reader.query(sql)]):
        raise UsageError(
            f"--solver {solver} calibrated no retained task; the run has {', '.join(known) or 'none'}"
        )
