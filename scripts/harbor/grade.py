"""Load, lint and grade folders of tasks with Harbor. `scripts/test-harbor` runs this with Harbor's Python."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harbor.lint import lint_task
from harbor.models.task.task import Task

from scripts.harbor_conformance import EXPECTED_LINT

REWARDS = {"oracle": 1, "nop": 0}


def cut_network_with_compose(task: Path) -> None:
    """Harbor's own no-network mode builds a sidecar from a registry image, and no registry may answer."""
    config = task / "task.toml"
    if '"no-network"' in (text := config.read_text()):
        config.write_text(text.replace('"no-network"', '"public"'))
        (task / "environment/docker-compose.yaml").write_text("services:\n  main:\n    network_mode: none\n")


def rewards(folder: Path, agent: str, jobs: Path) -> dict[str, object]:
    """Each task's reward, or why it has none."""
    options = ["--agent", agent, "--jobs-dir", jobs, "--n-concurrent", "3", "--quiet", "--yes"]
    subprocess.run([Path(sys.executable).with_name("harbor"), "run", "-p", folder, *options], check=True)
    trials = [json.loads(path.read_text()) for path in jobs.glob("*/*/result.json")]
    return {
        Path(trial["config"]["task"]["path"]).name: (
            trial["exception_info"]["exception_message"]
            if trial["exception_info"]
            else trial["verifier_result"]["rewards"]["reward"]
        )
        for trial in trials
    }


def problems(folder: Path, scratch: Path) -> Iterator[str]:
    if not (names := sorted(path.parent.name for path in folder.glob("*/task.toml"))):
        yield "holds no task folders"
        return
    copy = shutil.copytree(folder, scratch / "tasks")
    for name in names:
        Task(folder / name)
        for finding in lint_task(folder / name):
            if finding.rule not in EXPECTED_LINT:
                yield f"{name}: {finding.rule}: {finding.message}"
        cut_network_with_compose(copy / name)
    for agent, wanted in REWARDS.items():
        got = rewards(copy, agent, scratch / agent)
        for name in names:
            if got.get(name) == wanted:
                print(f"{name}: {agent} scores {wanted}", flush=True)
            else:
                yield f"{name}: {agent} should score {wanted}, and got: {got.get(name, 'no trial')}"


def main() -> None:
    found = []
    for folder in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as scratch:
            found += [f"{folder}: {problem}" for problem in problems(folder, Path(scratch))]
    if found:
        sys.exit("\n".join(found))
    print("Harbor loads, lints, builds and grades every task as expected.")


if __name__ == "__main__":
    main()
