"""Check a `harbor` or `atif` export with Harbor's own code. Run it with the Python that has Harbor.

usage: python scripts/harbor_conformance.py EXPORT...
"""

import asyncio
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

# Without these, importing Harbor contacts other hosts.
os.environ |= {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}

from fastapi.testclient import TestClient
from harbor.lint import lint_task
from harbor.models.job.config import DatasetConfig
from harbor.models.task.task import Task
from harbor.utils.trajectory_validator import TrajectoryValidator
from harbor.viewer.server import create_app

# The first two come with Harbor's own defaults. The base image is built locally, so it has no digest to pin.
EXPECTED_LINT = {"root-agent", "shared-verifier", "unpinned-image"}


def task_problems(export: Path) -> Iterator[str]:
    listed = [
        export / json.loads(line)["path"] for line in (export / "tasks.jsonl").read_bytes().splitlines()
    ]
    for dataset in sorted({path.parent for path in listed}):
        found = {task.path for task in asyncio.run(DatasetConfig(path=dataset).get_task_configs())}
        for path in found ^ {path for path in listed if path.parent == dataset}:
            yield f"{path}: `harbor run -p` and tasks.jsonl disagree on whether this is a task"
    for path in listed:
        if "calibration" not in Task(path).config.metadata:
            yield f"{path}: no calibration record"
        for finding in lint_task(path):
            if finding.rule.value not in EXPECTED_LINT:
                yield f"{path}: {finding.rule.value}: {finding.message}"
    print(f"{export}: {len(listed)} tasks loaded and linted")


def trajectory_problems(export: Path) -> Iterator[str]:
    paths = sorted(export.glob("*/*/agent/trajectory.json"))
    if not paths:
        yield f"{export} is neither a harbor nor an atif export"
        return
    viewer = TestClient(create_app(export), base_url="http://localhost")
    shown = sum(job["n_total_trials"] for job in viewer.get("/api/jobs").json()["items"])
    if shown != len(paths):
        yield f"{export}: the viewer lists {shown} of {len(paths)} trials"
    for job in {path.parents[2].name for path in paths}:
        if not viewer.get(f"/api/jobs/{job}/tasks").json().get("items"):
            yield f"{export / job}: the viewer shows no task"
    for path in paths:
        validator = TrajectoryValidator()
        if not validator.validate(path):
            yield from (f"{path}: {error}" for error in validator.get_errors())
        trial = f"/api/jobs/{path.parents[2].name}/trials/{path.parents[1].name}"
        if not viewer.get(trial).json().get("verifier_result"):
            yield f"{path}: the viewer cannot read the trial's result"
        if viewer.get(f"{trial}/trajectory").json() != json.loads(path.read_bytes()):
            yield f"{path}: the viewer does not serve it"
    print(f"{export}: {len(paths)} trajectories validated and served by the viewer")


def main(exports: list[Path]) -> str | None:
    if not exports:
        return __doc__
    problems: list[str] = []
    for export in exports:
        problems += (
            task_problems(export) if (export / "tasks.jsonl").exists() else trajectory_problems(export)
        )
    return "\n".join(problems) or None


if __name__ == "__main__":
    sys.exit(main([Path(argument).resolve() for argument in sys.argv[1:]]))
