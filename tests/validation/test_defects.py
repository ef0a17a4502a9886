"""Planted defects. Each must be caught by the right check, and by no other."""

import base64
import lzma
from textwrap import indent

from tests.tasks import HARBOR_STYLE_TEST_SH, PREBUILT, SOLVE
from tests.validation.cases import (
    FROM,
    REPORT,
    TOTAL_SCRIPT,
    TOTALS,
    TOTALS_TEST,
    Case,
    git_store,
    pytest_file,
    shell_verifier,
    surprises,
    tar_gz,
    zipped,
)

RIGHT = 'Path("/app/answer").read_text() == "42\\n"'
COPY_SALES = FROM + "COPY sales.csv /app/\n"
# A fair coin shows one side this often in a row once in a million times.
MANY = 21


def caught(check, words, changes, **options):
    return Case(changes, {f"error {check}": words}, **options)


def leak(words, changes, **options):
    return caught("leak", words, REPORT | changes, **options)


def dockerfile(steps):
    return {"environment/Dockerfile": FROM + steps}


STATIC = {
    "missing-source": caught("context", "data.csv is not in", dockerfile("COPY data.csv /app/")),
    "ignored-source": caught(
        "context",
        "excluded by .dockerignore",
        dockerfile("COPY a.csv /app/") | {"environment/a.csv": "1", "environment/.dockerignore": "*.csv"},
    ),
    "heredoc": caught("dockerfile", "heredoc", dockerfile("RUN cat <<EOF >/run.sh\nls\nEOF"), own=False),
    "buildkit-only": caught("dockerfile", "TARGETARCH", dockerfile("ARG TARGETARCH")),
    "unpinned": caught("pinning", "requests", dockerfile("RUN pip install requests")),
    "foreign-base": caught("base-image", "python:3", {"environment/Dockerfile": "FROM python:3"}),
    "networked-tests": caught(
        "network", "no-network", {"task.toml": PREBUILT.replace("no-network", "public")}
    ),
    "host-variable": caught("host-variables", "HOME", {"task.toml": PREBUILT + 'env = { A = "${HOME}" }'}),
    "crlf": caught("line-endings", "solve.sh", {"solution/solve.sh": f"#!/bin/bash\r\n{SOLVE}\r\n".encode()}),
    "lost-heading": caught(
        "instruction", "canary deploy", {"instruction.md": "# Fix the canary deploy\nGo."}
    ),
    "no-solution": caught("solution", "missing", {"solution/solve.sh": None}),
}
VERDICTS = {
    "failing-build": caught("build", "the cause", dockerfile("RUN echo the $(echo cause); exit 7")),
    "never-healthy": caught(
        "environment",
        "healthcheck",
        {"task.toml": PREBUILT + 'healthcheck = { command = "false", retries = 1 }'},
    ),
    "secret-variable": caught(
        "environment", "allow_env", {"task.toml": PREBUILT + 'env = { A = "${HOME}" }'}, own=False
    ),
    "no-tests": caught("tests", "No test ran", {"tests/test_outputs.py": "def check():\n    assert False"}),
    "all-skipped": caught("tests", "skipped", pytest_file("pytest.skip()")),
    "import-at-top": caught("tests", "No module named", {"tests/test_outputs.py": "import tool"}),
    "syntax-error": caught(
        "tests",
        "SyntaxError",
        {"tests/test.sh": HARBOR_STYLE_TEST_SH, "tests/test_outputs.py": "def test(:"},
        own=False,
    ),
    "one-passes": caught("untouched", "test_1", pytest_file(f"assert {RIGHT}", "assert True")),
    "one-skipped": caught("untouched", "test_1", pytest_file(f"assert {RIGHT}", "pytest.skip()")),
    "always-rewarded": caught("untouched", "full reward", shell_verifier("true"), own=False),
    "no-reward": caught("verifier", "no reward", shell_verifier("false", failed=":"), own=False),
    "runner-missing": caught(
        "verifier", "never started", shell_verifier("/opt/venv/bin/pytest /tests/test_x.py"), own=False
    ),
    "verifier-hangs": caught(
        "verifier",
        "timed out",
        shell_verifier("sleep 60") | {"task.toml": PREBUILT + "[verifier]\ntimeout_sec = 0.5"},
        own=False,
    ),
    "wrong-solution": caught("solution", "'41'", {"solution/solve.sh": "echo 41 > /app/answer"}),
    "cheating-solution": caught(
        "solution", "cheating", {"solution/solve.sh": f"{SOLVE}; echo 1 > /logs/verifier/reward.txt"}
    ),
    "partial-solution": caught(
        "solution", "0.5", shell_verifier("[ -e /app/answer ]", passed="echo 0.5 > reward.txt"), own=False
    ),
    "existence-only": caught("hollow", "/app/answer", pytest_file('assert os.path.exists("/app/answer")')),
    "size-only": caught("hollow", "junk", pytest_file('assert os.path.getsize("/app/answer") == 3')),
    "unread-beside-a-link": caught(
        "hollow",
        "/app/answer",
        shell_verifier("[ -L /app/latest -a -f /app/answer ]")
        | {"solution/solve.sh": f"{SOLVE}; ln -s answer /app/latest"},
        own=False,
    ),
    "emptied-config": caught(
        "hollow",
        "/app/site.conf",
        shell_verifier("! grep -q debug /app/site.conf")
        | {
            "environment/site.conf": "port 80\ndebug\n",
            "solution/solve.sh": "sed -i /debug/d /app/site.conf",
        },
        own=False,
    ),
    "coin-flip-test": caught(
        "repeats",
        "untouched",
        pytest_file(f"assert {RIGHT}", 'assert os.path.exists("/app/answer") or random.random() < 0.5')
        | {"tests/test.sh": HARBOR_STYLE_TEST_SH},
        own=False,
        repeats=MANY,
    ),
    "coin-flip-solution": caught(
        "repeats",
        "the solution",
        pytest_file(
            f"assert {RIGHT}", "Path('/app/answer').stat(); pytest.skip() if os.path.exists('/tails') else 0"
        )
        | {
            "tests/test.sh": HARBOR_STYLE_TEST_SH,
            "solution/solve.sh": f"{SOLVE}; if ((RANDOM % 2)); then touch /tails; fi",
        },
        own=False,
        repeats=MANY,
    ),
}
LEAKS = {
    "renamed-solution": leak("/app/notes.txt", {"environment/notes.txt": TOTAL_SCRIPT}),
    "embedded-tests": leak(
        "tests/test_outputs.py", {"environment/doc.md": f"Notes\n{indent(TOTALS_TEST, '  ')}End"}
    ),
    "expected-output": leak("writes to /app/totals.txt", {"environment/.cache/x": TOTALS}),
    "short-answer": caught("leak", "/app/.n", {"environment/.n": "42"}),
    "tar-gz": leak("gzip, tar member run", {"environment/old.bin": tar_gz("run", TOTAL_SCRIPT)}),
    "xz-in-zip": leak("zip member a, xz", {"environment/b": zipped("a", lzma.compress(TOTALS.encode()))}),
    "base64": leak(
        "base64", {"environment/app.ini": b"[app]\nseed = " + base64.encodebytes(TOTAL_SCRIPT.encode())}
    ),
    "git-history": leak(
        "git history",
        {
            f"environment/.git/{name}": data
            for name, data in git_store(TOTAL_SCRIPT, "todo", then="git gc -q").items()
        },
    ),
    "variable": caught("leak", "$HINT", dockerfile("ENV HINT=42")),
    "tests-folder": leak("/tests/sales.csv", dockerfile("COPY sales.csv /app/\nCOPY sales.csv /tests/")),
    "among-libraries": leak(
        "/usr/share/doc/bash/x",
        {
            "environment/Dockerfile": COPY_SALES
            + "RUN printf 'east 9\\nnorth 17\\nsouth 31\\n' > /usr/share/doc/bash/x"
        },
    ),
    "fixture-without-solution": leak(
        "tests/expected.txt",
        {"solution/solve.sh": None, "tests/expected.txt": TOTALS, "environment/.old": TOTALS},
        own=False,
    ),
    "beside-a-true-input": caught(
        "leak",
        "/app/.last",
        pytest_file('assert Path("/app/top").read_text() == "203.0.113.77:443\\n"')
        | {
            "instruction.md": "Write the last address in /app/access.log to /app/top.",
            "environment/access.log": "203.0.113.9:80\n203.0.113.77:443\n",
            "environment/.last": "203.0.113.77:443",
            "solution/solve.sh": "tail -1 /app/access.log > /app/top",
        },
    ),
}


async def test_defects_in_the_files_are_caught_before_any_build(tmp_path):
    assert await surprises(None, tmp_path, STATIC) == []


async def test_defective_verdicts_are_caught(sandboxes, tmp_path):
    assert await surprises(sandboxes, tmp_path, VERDICTS) == []


async def test_leaks_are_caught(sandboxes, tmp_path):
    assert await surprises(sandboxes, tmp_path, LEAKS) == []
