"""ATIF trajectories, laid out as Harbor jobs so that `harbor view` opens them: one job per split."""

import uuid
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from calibforge.datasets.formats.base import ExportedTask, Format, Job
from calibforge.datasets.selection import Split
from calibforge.datasets.trajectories import Entry, Trajectory, arguments_of

_METRICS = {
    "prompt_tokens": "prompt_tokens",
    "completion_tokens": "completion_tokens",
    "cached_tokens": "cached_tokens",
    "cost_usd": "usd",
}
_HARBOR_NAMES = {
    "n_input_tokens": "prompt_tokens",
    "n_cache_tokens": "cached_tokens",
    "n_output_tokens": "completion_tokens",
    "cost_usd": "cost_usd",
}


@dataclass(frozen=True, slots=True)
class _Trial:
    model: str
    started: float
    finished: float
    spent: dict[str, float]


class Atif(Format):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._agent = {"name": "calibforge", "version": metadata.version("calibforge")}
        self._run = job.reader.run_id()
        self._trials: dict[Split, list[_Trial]] = defaultdict(list)

    def add(self, task: ExportedTask) -> None:
        for trajectory in task.trajectories:
            folder, verdict = f"{task.split}/{trajectory.id}", trajectory.rollout.verdict
            totals = {
                name: round(sum(c[field] for c in trajectory.calls), 6) for name, field in _METRICS.items()
            }
            spent = {name: totals[field] for name, field in _HARBOR_NAMES.items()}
            trial = _Trial(trajectory.model, trajectory.entries[0].at, trajectory.entries[-1].at, spent)
            self._trials[task.split].append(trial)
            self.write_json(f"{folder}/agent/trajectory.json", self._trajectory(task, trajectory, totals))
            self.write_json(f"{folder}/result.json", self._result(task, trajectory, trial))
            self.write(f"{folder}/verifier/test-stdout.txt", verdict.log.encode())

    def finish(self, splits: list[Split]) -> None:
        for split, trials in self._trials.items():
            models = sorted({trial.model for trial in trials})
            agents = [{"name": self._agent["name"], "model_name": model} for model in models]
            self.write_json(f"{split}/config.json", {"job_name": split, "agents": agents})
            spent = {name: round(sum(trial.spent[name] for trial in trials), 6) for name in _HARBOR_NAMES}
            result = {
                "id": self._id(split),
                "started_at": _time(min(trial.started for trial in trials)),
                "finished_at": _time(max(trial.finished for trial in trials)),
                "n_total_trials": len(trials),
                "stats": {"n_completed_trials": len(trials), **spent},
            }
            self.write_json(f"{split}/result.json", result)

    def _trajectory(
        self, task: ExportedTask, trajectory: Trajectory, totals: dict[str, Any]
    ) -> dict[str, Any]:
        steps = _steps(trajectory)
        return {
            "schema_version": "ATIF-v1.8",
            "session_id": self._id(trajectory.id),
            "agent": {**self._agent, "model_name": trajectory.model, "tool_definitions": trajectory.tools},
            "steps": steps,
            "final_metrics": {f"total_{name}": n for name, n in {**totals, "steps": len(steps)}.items()},
            "extra": task.labels(trajectory),
        }

    def _result(self, task: ExportedTask, trajectory: Trajectory, trial: _Trial) -> dict[str, Any]:
        assert task.state.current
        where = {"path": task.state.id}
        agent = {"name": self._agent["name"], "model_name": trajectory.model}
        return {
            "id": self._id(trajectory.id),
            "task_name": task.state.id,
            "trial_name": trajectory.id,
            "trial_uri": f"{task.split}/{trajectory.id}",
            "task_id": where,
            "task_checksum": task.state.current.draft.fingerprint,
            "config": {"task": where, "trial_name": trajectory.id, "agent": agent},
            "agent_info": {**self._agent, "model_info": {"name": trajectory.model}},
            "agent_result": trial.spent,
            "verifier_result": {"rewards": {"reward": trajectory.rollout.verdict.reward}},
            "started_at": _time(trial.started),
            "finished_at": _time(trial.finished),
        }

    def _id(self, name: str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"calibforge:{self._run}/{name}"))


def _steps(trajectory: Trajectory) -> list[dict[str, Any]]:
    """A tool's output belongs to the step that called it."""
    steps: list[dict[str, Any]] = []
    for entry in trajectory.entries:
        role, content = entry.message["role"], entry.message["content"]
        if role == "tool":
            results = steps[-1].setdefault("observation", {"results": []})["results"]
            results.append({"source_call_id": entry.message["tool_call_id"], "content": content})
            continue
        step = {"step_id": len(steps) + 1, "timestamp": _time(entry.at), "source": role, "message": content}
        steps.append(step | _reply(entry, trajectory.model) if role == "assistant" else step)
    return steps


def _reply(entry: Entry, model: str) -> dict[str, Any]:
    fields = {
        "source": "agent",
        "model_name": model,
        "reasoning_content": entry.message["reasoning_content"],
        "tool_calls": [
            {"tool_call_id": c["id"], "function_name": c["function"]["name"], "arguments": arguments_of(c)}
            for c in entry.message.get("tool_calls", ())
        ],
        "metrics": entry.usage and {name: entry.usage[field] for name, field in _METRICS.items()},
    }
    return {name: value for name, value in fields.items() if value}


def _time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
