"""`calibforge validate`, run as a user would."""

import json
import os
import subprocess
import sys
import time

from calibforge_sandbox.files import MEGABYTE, read_folder
from tests.tasks import save_task
from tests.validation.cases import FROM, shell_verifier

COMMAND = [sys.executable, "-m", "calibforge", "validate", "--repeats", "1"]
QUICK = shell_verifier("grep -qx 42 /app/answer")


def run(folder, *arguments, **env):
    """With no config and no key."""
    env = {name: value for name, value in os.environ.items() if not name.endswith("_KEY")} | env
    return subprocess.run([*COMMAND, *arguments], cwd=folder, env=env, capture_output=True, text=True)


def labelled(kind, owner, *options):
    return subprocess.check_output(["docker", kind, "--quiet", "--filter", f"label=test={owner}", *options])


def test_broken_tasks_do_not_stop_the_batch_and_nothing_is_changed_or_left(tmp_path, owner):
    marked = {"environment/Dockerfile": f"{FROM}LABEL test={owner}"}
    save_task(tmp_path / "a/same-name", QUICK | marked)
    save_task(tmp_path / "b/same-name", QUICK | marked | {"solution/solve.sh": "true"})
    (save_task(tmp_path / "compose") / "environment").mkdir()
    (tmp_path / "compose/environment/docker-compose.yaml").write_text("services: {}")
    (save_task(tmp_path / "escaping") / "tests/data").symlink_to(tmp_path / "a")
    (save_task(tmp_path / "garbled") / "task.toml").write_text("[")
    before = read_folder(tmp_path, MEGABYTE)

    result = run(tmp_path, ".", "--json")

    lines = {line["path"]: line for line in map(json.loads, result.stdout.splitlines())}
    assert {path: line["valid"] for path, line in lines.items()} == {
        "a/same-name": True,
        "b/same-name": False,
        "compose": False,
        "escaping": False,
        "garbled": False,
    }
    assert lines["b/same-name"]["task"] == "same-name"
    assert lines["b/same-name"]["findings"][0]["check"] == "solution"
    assert "Compose" in lines["compose"]["findings"][0]["message"]
    assert result.returncode == 1
    assert read_folder(tmp_path, MEGABYTE) == before
    assert labelled("images", owner) == b""


def test_strict_turns_advice_into_errors_and_control_characters_stay_text(tmp_path):
    save_task(tmp_path / "t", QUICK | {"solution/solve.sh": None, "instruction.md": "# canary \x1b[2J\nGo."})

    lenient, strict = run(tmp_path, "t"), run(tmp_path, "t", "--strict")

    assert (lenient.returncode, strict.returncode) == (0, 1)
    assert "advice [instruction]" in lenient.stdout and "skipped [solution]" in lenient.stdout
    assert "error [instruction]" in strict.stdout and "error [solution]" in strict.stdout
    assert "\\x1b[2J" in strict.stdout and "\x1b" not in strict.stdout


def test_a_folder_with_no_task_is_bad_usage(tmp_path):
    result = run(tmp_path, ".")
    assert result.returncode == 2 and "holds no task" in result.stderr


def test_a_missing_engine_is_no_verdict(tmp_path):
    result = run(tmp_path, str(save_task(tmp_path / "t")), "--json", DOCKER_HOST=f"unix://{tmp_path}/none")
    assert (result.returncode, result.stdout) == (1, "")
    assert "Docker is not available" in result.stderr


def test_a_second_signal_stops_at_once_and_leaves_no_container_or_image(tmp_path, owner):
    marked = {"environment/Dockerfile": f"{FROM}LABEL test={owner}"}
    save_task(tmp_path / "t", shell_verifier("sleep 200") | marked)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen([*COMMAND, "t"], cwd=tmp_path, text=True, **pipes)
    while process.poll() is None and not labelled("ps", owner):
        time.sleep(0.2)

    process.terminate()
    assert "signal again" in process.stderr.readline()
    process.terminate()

    assert (process.communicate()[0], process.returncode) == ("1 not reached\n", 1)
    assert labelled("ps", owner, "--all") + labelled("images", owner) == b""
