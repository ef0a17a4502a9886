"""Sound tasks of many kinds. None may get an error."""

import pytest

from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.settings import SandboxSettings
from calibforge_sandbox.task_config import Environment
from tests.tasks import BUILT, HARBOR_STYLE_TEST_SH, PREBUILT, SOLVE, make_task
from tests.validation.cases import (
    FROM,
    REPORT,
    SALES,
    TOTAL_SCRIPT,
    TOTALS,
    Case,
    pytest_file,
    shell_verifier,
    surprises,
    tar_gz,
)

IS_42 = "grep -qx 42 /app/answer"
BUGGY = '''\
"""Statistics for the weekly report."""
import sys

def read_numbers(stream):
    return sorted(float(line) for line in stream if line.strip())

def median(numbers):
    middle = len(numbers) // 2
    lower = numbers[middle - 1 + len(numbers) % 2]
    return (lower + numbers[middle]) / 3

if __name__ == "__main__":
    print(median(read_numbers(sys.stdin)))
'''
RUNS_MEDIAN = pytest_file(
    "n = random.randrange(1, 99); "
    'assert subprocess.check_output(["python3", "stats.py"], input=b"%d\\n0\\n999" % n) == b"%d.0\\n" % n'
)
SERVE = "python3 -m http.server 8000 --bind 127.0.0.1 -d /app"
FETCH = "curl -fs 127.0.0.1:8000"
APART = 'artifacts = ["/app/answer"]\n' + PREBUILT + '[verifier]\nenvironment_mode = "separate"\n'

OWN = {
    "report": Case(REPORT | {"tests/sales.csv": SALES, "tests/expected.txt": TOTALS}, repeats=3),
    "fix-in-place": Case(
        RUNS_MEDIAN
        | {
            "instruction.md": "The median in the weekly report is wrong. Fix it.",
            "environment/stats.py": BUGGY,
            "environment/.backup/stats.py": BUGGY,
            "solution/solve.sh": f"cat > /app/stats.py <<'EOF'\n{BUGGY.replace('/ 3', '/ 2')}EOF\n",
        }
    ),
    # Python trusts its bytecode while the source keeps its size and its second. The sleep starts a new second.
    "cached-module": Case(
        pytest_file('assert subprocess.check_output(["python3", "-m", "answer"]) == b"42\\n"')
        | {
            "instruction.md": "Write the module /app/answer.py, which prints six times seven.",
            "solution/solve.sh": "python3 -c 'import time; time.sleep(1 - time.time() % 1)'\n"
            "echo 'print(6 * 7)' > answer.py; python3 -m answer\n",
        }
    ),
    "recover-from-archive": Case(
        REPORT
        | {
            "instruction.md": "/app/totals.txt was deleted. Find a backup and restore it.",
            "environment/.snapshots/monday": tar_gz("totals.txt", TOTALS),
            "solution/solve.sh": "tar -C /app -xf /app/.snapshots/monday",
        }
    ),
    "entrypoint-service": Case(
        pytest_file(f'assert subprocess.check_output("{FETCH}/answer", shell=True) == b"42\\n"')
        | {
            "environment/Dockerfile": FROM + f'ENTRYPOINT ["bash", "-c", "{SERVE} & exec \\"$@\\"", "-"]',
            "task.toml": BUILT + f'healthcheck = {{ command = "{FETCH}", retries = 9 }}',
        },
        repeats=2,
    ),
    "leaves-a-service": Case(
        pytest_file(f'assert os.path.exists("/app/serve.sh") and not os.system("{FETCH}")')
        | {
            "solution/solve.sh": f"echo '{SERVE}' > /app/serve.sh; bash /app/serve.sh &>/tmp/log &\n"
            f"until {FETCH}; do sleep 0.1; done"
        },
        {"skipped hollow": "something else"},
    ),
    "permissions-only": Case(
        pytest_file('assert os.stat("/app/key").st_mode & 0o777 == 0o600')
        | {"environment/key": "private", "solution/solve.sh": "chmod -v 600 /app/key > /tmp/log"},
        {"skipped hollow": "something else"},
    ),
    "tests-leave-state": Case(
        shell_verifier(f"[ -e /tmp/ran ] || {{ touch /tmp/ran; {IS_42}; }}"), repeats=3
    ),
    "deleted-in-a-later-layer": Case(
        REPORT
        | {
            "environment/Dockerfile": FROM + "COPY . /app\nRUN rm /app/make.sh",
            "environment/make.sh": TOTAL_SCRIPT,
            "environment/totals.txt": TOTALS,
            "environment/.dockerignore": "*.txt",
        },
        {"advice leak": "earlier layers"},
    ),
}


def imported(changes, findings=None):
    return Case(changes, findings or {}, own=False)


IMPORTED = {
    "old-spellings-canary-crlf": imported(
        {
            "task.toml": f'version = "1.0"\n[environment]\ndocker_image = "{BASE_IMAGE}"\nmemory = "1G"\n'
            'storage = "10G"\nallow_internet = false\n',
            "instruction.md": b"<!-- harbor-canary GUID 0 -->\r\n\r\nWrite 6 x 7 to /app/answer.\r\n",
            "tests/test.sh": HARBOR_STYLE_TEST_SH.lstrip().replace("\n", "\r\n").encode(),
            "solution/solve.sh": f"#!/bin/bash\r\n{SOLVE}\r\n".encode(),
        },
        {"advice line-endings": "tests/test.sh"},
    ),
    "guard-test": imported(
        pytest_file(f'assert not os.system("{IS_42}")', 'assert os.path.isdir("/app")')
        | {"tests/test.sh": HARBOR_STYLE_TEST_SH},
        {"advice untouched": "test_1"},
    ),
    "imports-the-work": imported(
        {
            "tests/test.sh": HARBOR_STYLE_TEST_SH,
            "tests/test_outputs.py": "import tool\ndef test_it():\n    assert tool.double(4) == 8",
            "solution/solve.sh": "echo 'def double(n): return 2 * n' > /app/tool.py",
        },
        {"advice tests": "cannot be loaded"},
    ),
    "fractional-reward-json": imported(
        shell_verifier(
            IS_42, """echo '{"reward": 1.0}' > reward.json""", """echo '{"reward": 0.25}' > reward.json"""
        ),
        {"advice untouched": "0.25", "skipped tests": "only its reward"},
    ),
    "no-solution": imported(
        REPORT | {"solution/solve.sh": None, "tests/input.csv": SALES},
        {"skipped solution": "solved", "skipped hollow": "junk"},
    ),
    "users-workdir-variables": imported(
        shell_verifier('[ $(id -u) = 0 ] && [ "$(cat answer)" = "$WANTED" ]')
        | {
            "task.toml": PREBUILT + 'workdir = "/tmp"\n[agent]\nuser = "nobody"\n[verifier]\nuser = 0\n'
            'env = { WANTED = "${NOT_SET_ANYWHERE:-65534}" }',
            "solution/solve.sh": "id -u > answer",
        },
        {"advice host-variables": "NOT_SET_ANYWHERE"},
    ),
    "answer-only-root-can-read": imported(
        shell_verifier("cmp /tmp/answer /root/expected")
        | {
            "environment/Dockerfile": FROM + "COPY expected /root/",
            "environment/expected": "42\n",
            "task.toml": BUILT + '[agent]\nuser = "nobody"',
            "solution/solve.sh": "echo 42 > /tmp/answer",
            "instruction.md": "Write six times seven to /tmp/answer.",
        }
    ),
    "mirrored-base": imported(
        shell_verifier(IS_42) | {"environment/Dockerfile": "ARG TAG=3.13\nFROM python:${TAG}\n"},
        {"advice base-image": "python:3.13"},
    ),
    "verifier-in-agent-image": imported(shell_verifier(IS_42) | {"task.toml": APART}),
    "verifier-with-dockerfile": imported(
        shell_verifier(IS_42) | {"task.toml": APART, "tests/Dockerfile": FROM + "COPY test.sh /tests/"}
    ),
}


@pytest.fixture
def sandbox_settings(sandbox_settings):
    mirrors = sandbox_settings.image_mirrors | {"python:*": BASE_IMAGE}
    return SandboxSettings(**sandbox_settings.model_dump() | {"image_mirrors": mirrors})


async def test_our_own_kinds_of_task_are_accepted(sandboxes, tmp_path):
    assert await surprises(sandboxes, tmp_path, OWN) == []


async def test_other_peoples_styles_are_accepted(sandboxes, tmp_path):
    assert await surprises(sandboxes, tmp_path, IMPORTED) == []


async def test_a_verifier_in_a_prebuilt_image_is_accepted(sandboxes, tmp_path):
    tests = shell_verifier(IS_42)
    recipe = make_task(tests | {"tests/Dockerfile": FROM + "COPY test.sh /tests/"}).tests
    image = await sandboxes.images.get("lab", Environment(), recipe)
    config = f'{APART}[verifier.environment]\ndocker_image = "{image.reference}"\nnetwork_mode = "no-network"'
    case = imported({"task.toml": config, "tests/test.sh": None, "tests/test_outputs.py": None})
    assert await surprises(sandboxes, tmp_path, {"prebuilt": case}) == []
