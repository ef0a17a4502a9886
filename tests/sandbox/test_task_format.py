"""Tasks are read as Harbor reads them."""

import pytest

from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.task import Task, find_tasks
from calibforge_sandbox.task_config import TaskConfig
from tests.tasks import PREBUILT, make_task, save_task


@pytest.mark.parametrize(
    ("table", "memory_mb", "network"),
    [
        ('memory = "2G"\nallow_internet = false', 2048, "no-network"),
        ('memory = " 0.5g"\nmemory_mb = 512\nallow_internet = "false"', 512, "no-network"),
        ('memory = 4096\nallow_internet = false\nnetwork_mode = "public"', None, "public"),
        ("unknown = 1\ngpus = 0", None, "public"),
    ],
)
def test_old_spellings(table, memory_mb, network):
    environment = TaskConfig.parse(f'version = "1.0"\n[environment]\n{table}').environment
    assert (environment.memory_mb, environment.network_mode) == (memory_mb, network)


@pytest.mark.parametrize(
    ("verifier", "network"),
    [
        ("", "no-network"),
        ('[verifier]\nenvironment_mode = "separate"', "no-network"),
        ("[verifier.environment]", "public"),
        ('[verifier]\nnetwork_mode = "public"', "public"),
    ],
)
def test_the_verifiers_network(verifier, network):
    assert TaskConfig.parse(PREBUILT + verifier).verifier_network == network


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"task.toml": None}, "task.toml is missing"),
        ({"task.toml": "a = "}, "not valid TOML"),
        ({"task.toml": PREBUILT.encode("utf-16")}, "task.toml is not UTF-8"),
        ({"task.toml": ""}, "missing: environment/Dockerfile"),
        ({"task.toml": PREBUILT + 'memory = "2GB"'}, "should look like"),
        ({"task.toml": PREBUILT + 'memory = "2G"\nmemory_mb = 1'}, "disagree"),
        ({"task.toml": PREBUILT + 'cpus = "many"'}, "environment.cpus"),
        ({"task.toml": PREBUILT + "gpus = 1"}, "GPU"),
        ({"task.toml": PREBUILT + 'tpu = { type = "v4", topology = "2x2" }'}, "TPU"),
        ({"task.toml": PREBUILT + 'os = "Windows"'}, "Windows"),
        ({"task.toml": PREBUILT + '[agent]\nnetwork_mode = "allowlist"'}, "allowlist"),
        ({"task.toml": PREBUILT + '[[verifier.collect]]\ncommand = "true"'}, "collect"),
        ({"task.toml": '[verifier]\nenvironment_mode = "shared"\n[verifier.environment]'}, "contradicts"),
        ({"task.toml": 'artifacts = ["/app/../etc"]\n' + PREBUILT}, "artifacts"),
        ({"task.toml": '[[steps]]\nname = "one"', "instruction.md": None}, "multi-step"),
        ({"environment/docker-compose.yaml": ""}, "Compose"),
        ({"task.toml": "", "environment/docker-compose.yml": ""}, "Compose"),
        ({"tests/test.sh": None}, "missing: tests/test.sh"),
        ({"tests/.harborignore": "*.sh"}, "excluded"),
        ({"tests/.harborignore": "!"}, "tests/.harborignore"),
        ({"instruction.md": "# canary\n \n"}, "empty"),
        ({"instruction.md": "Café".encode("cp1252")}, "instruction.md is not UTF-8"),
    ],
)
def test_refusals_name_their_cause(changes, cause):
    with pytest.raises(TaskError, match=cause):
        make_task(changes)


def test_a_compose_file_that_harbor_would_not_read_is_data():
    task = make_task({"environment/docker-compose.yml": "", "tests/docker-compose.yaml": ""})
    assert "docker-compose.yml" in task.environment


def test_a_config_saved_on_windows_reads_the_same():
    saved = PREBUILT.replace("\n", "\r\n").encode("utf-8-sig")
    assert make_task({"task.toml": saved}).config == make_task().config


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (b"<!-- a CANARY -->\r\n  # canary 2\r\n \r\nGo.\r\n# canary", "Go.\n# canary"),
        (b"\n# canary\nGo.", "# canary\nGo."),
        (b"Feed the canary.", "Feed the canary."),
    ],
)
def test_only_leading_canary_lines_are_hidden(text, shown):
    assert make_task({"instruction.md": text}).instruction == shown


def test_harborignore_files_are_nested_and_the_one_at_the_root_does_nothing():
    names = ["a.log", "kept/b.log", "cache/c", "solve.sh"]
    rules = {
        ".harborignore": "*.sh",
        "solution/.harborignore": "*.log\ncache/",
        "solution/kept/.harborignore": "!b.log",
        "solution/cache/.harborignore": "!c",
    }
    task = make_task({f"solution/{name}": "" for name in names} | rules)
    assert sorted(task.solution) == ["kept/b.log", "solve.sh"]


def test_crlf_is_repaired_in_scripts_that_harbor_runs_and_nowhere_else(tmp_path):
    script = b"\xef\xbb\xbf#!/bin/sh\r\ntrue\r\n"
    changes = {"solution/solve.sh": script, "environment/broken.sh": script, "tests/a.csv": b"1\r\n"}
    task = Task.load(save_task(tmp_path / "t", changes))
    assert task.solution["solve.sh"].data == b"#!/bin/sh\ntrue\n"
    assert (task.environment["broken.sh"].data, task.tests["a.csv"].data) == (script, b"1\r\n")
    assert task.repaired == ("solution/solve.sh",)
    assert (tmp_path / "t/solution/solve.sh").read_bytes() == script


def test_links_are_followed_except_inside_the_build_context(tmp_path):
    folder = save_task(tmp_path / "t", {"environment/recipe": "FROM a"})
    (folder / "environment/Dockerfile").symlink_to("recipe")
    (folder / "environment/link").symlink_to("recipe")
    (folder / "tests/link").symlink_to("../environment/recipe")
    task = Task.load(folder)
    assert task.environment["Dockerfile"].data == task.tests["link"].data == b"FROM a"
    assert task.environment["link"].data == b"recipe"


@pytest.mark.parametrize("link", ["tests/link", "solution/link", "environment/link"])
def test_links_may_not_leave_the_task(tmp_path, link):
    (tmp_path / "private").write_text("key")
    folder = save_task(tmp_path / "t", {"environment/a": ""})
    (folder / link).symlink_to("../../private")
    with pytest.raises(TaskError, match="outside the task"):
        Task.load(folder)


def test_tasks_are_found_once_at_any_depth(tmp_path):
    tasks = [save_task(tmp_path / name) for name in ("a", "set/b")]
    save_task(tmp_path / ".hidden")
    save_task(tmp_path / "a/tests/fixture")
    (tmp_path / "set/loop").symlink_to(tmp_path)
    assert find_tasks([tmp_path, tmp_path / "a"]) == tasks
