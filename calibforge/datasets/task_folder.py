"""A retained task as a Harbor folder. It is a projection of the log, and can always be made again."""

import tomllib
from collections.abc import Mapping
from typing import Any

import tomli_w

from calibforge.log.reader import LogReader
from calibforge.rounds.state import Candidate, fold
from calibforge.rounds.strategies import STRATEGIES
from calibforge_sandbox.files import File


def load_candidate(reader: LogReader, candidate: str) -> Candidate:
    return fold(record.event for record in reader.milestones(candidate))


def domain_of(state: Candidate) -> str | None:
    return (state.current.draft.domain if state.current else None) or state.clue.domain


def calibration_record(state: Candidate) -> dict[str, Any]:
    """Holds no time and no cost, so an interrupted run writes the same tasks as a calm one."""
    assert state.retained
    policy, tallies = state.policy, state.retained.tallies
    solvers = {
        solver.name: {
            **tallies[solver.name].model_dump(),
            "model": solver.request.get("model", solver.name),
            "max_steps": solver.max_steps,
        }
        for solver in policy.solvers
    }
    return {
        "strategy": policy.strategy,
        "confirmed": policy.confirm and STRATEGIES[policy.strategy].revises_to_target,
        "rounds": state.retained.rounds,
        "outcomes": [decided.outcome for decided in state.rounds],
        "solvers": solvers,
        "prompts": policy.prompts,
    }


def task_files(
    reader: LogReader, state: Candidate, extra: Mapping[str, Any] | None = None
) -> dict[str, File]:
    """The final revision, with its provenance and `extra` in the metadata of `task.toml`."""
    assert state.current
    draft = state.current.draft
    files = reader.files(draft.files)
    table = tomllib.loads(files["task.toml"].text)
    provenance = {
        "domain": domain_of(state),
        "tags": list(draft.tags),
        "clue": None if state.imported else state.clue.text,
        "sources": [source.url for source in draft.sources],
        "demo": "Demo data: the models' replies were scripted." if state.demo else None,
        "calibration": calibration_record(state),
    }
    known = {key: value for key, value in provenance.items() if value is not None}
    table["metadata"] = {**table.get("metadata", {}), **known, **(extra or {})}
    return files | {"task.toml": File(tomli_w.dumps(table).encode())}
