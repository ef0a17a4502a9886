"""What the suites of sound and defective tasks share."""

import gzip
import io
import subprocess
import tarfile
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent

import anyio

from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.files import MEGABYTE, read_folder
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.validate import validate
from tests.tasks import save_task

FROM = f"FROM {BASE_IMAGE}\n"
SALES = "north,12\nsouth,30\nnorth,5\neast,9\nsouth,1\n"
TOTALS = "east 9\nnorth 17\nsouth 31\n"
TOTAL_SCRIPT = """\
#!/bin/bash
set -e
awk -F, '{ sum[$1] += $2 } END { for (region in sum) print region, sum[region] }' /app/sales.csv |
    sort > /app/totals.txt
"""
TOTALS_TEST = f"""
from pathlib import Path

def test_totals():
    assert Path("/app/totals.txt").read_text() == {TOTALS!r}
"""
# With no Dockerfile the environment folder is copied to /app, which saves a build.
REPORT = {
    "instruction.md": "Sum /app/sales.csv by region into sorted `region total` lines in /app/totals.txt.",
    "environment/sales.csv": SALES,
    "solution/solve.sh": TOTAL_SCRIPT,
    "tests/test_outputs.py": TOTALS_TEST,
}


@dataclass(frozen=True)
class Case:
    changes: dict
    findings: dict = field(default_factory=dict)
    """Each expected "severity check", with words from its message."""
    own: bool = True
    repeats: int = 1


def shell_verifier(condition, passed="echo 1 > reward.txt", failed="echo 0 > reward.txt"):
    script = f"#!/bin/bash\n{condition}\nstatus=$?\ncd /logs/verifier\n"
    script += f"if ((status == 0)); then {passed}; else {failed}; fi\n"
    return {"tests/test.sh": script, "tests/test_outputs.py": None}


def pytest_file(*bodies):
    tests = "".join(f"\ndef test_{number}():\n    {body}\n" for number, body in enumerate(bodies))
    return {
        "tests/test_outputs.py": f"import os, random, subprocess, pytest\nfrom pathlib import Path\n{tests}"
    }


def tar_gz(name, text):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(text)
        archive.addfile(member, io.BytesIO(text.encode()))
    return gzip.compress(buffer.getvalue())


def zipped(name, data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
    return buffer.getvalue()


def git_store(*versions, then="true"):
    """The .git folder of a repository in which one file had these contents in turn."""
    with tempfile.TemporaryDirectory() as folder:
        git = "git -c user.name=t -c user.email=t@example.com -c commit.gpgsign=false"
        subprocess.run("git init -q --template=", shell=True, cwd=folder, check=True)
        for text in versions:
            Path(folder, "file").write_text(dedent(text))
            subprocess.run(f"git add file && {git} commit -qm change", shell=True, cwd=folder, check=True)
        subprocess.run(then, shell=True, cwd=folder, check=True)
        return {
            name: file.data
            for name, file in read_folder(Path(folder, ".git"), MEGABYTE).items()
            if file.regular
        }


async def surprises(sandboxes, folder, cases):
    """Validate all cases, a few at once. Names those whose findings are not as expected."""
    wrong = {}
    limit = anyio.Semaphore(3)

    async def check(name, case):
        task = Task.load(save_task(folder / name, case.changes))
        async with limit:
            result = await validate(sandboxes, task, own=case.own, repeats=case.repeats)
        found = [(f"{finding.severity} {finding.check}", finding.message) for finding in result.findings]
        missing = [
            key
            for key, words in case.findings.items()
            if not any(key == kind and words in message for kind, message in found)
        ]
        # Advice and skipped checks are free to appear, except for an unfounded hint of a leak.
        unexpected = [
            kind
            for kind, _ in found
            if kind not in case.findings and kind.startswith(("error", "advice leak"))
        ]
        if missing or unexpected:
            wrong[name] = found

    async with anyio.create_task_group() as group:
        for name, case in cases.items():
            group.start_soon(check, name, case)
    for name, found in wrong.items():
        print(name, *found, sep="\n  ")
    return sorted(wrong)
