"""Which of a task's files give its answer away, and which places it shows a solver on purpose."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from calibforge_sandbox.files import MEGABYTE
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.runs import Work
from calibforge_sandbox.validation.search import Kind, Secret, squeeze
from calibforge_sandbox.verifier.harness import has_own_harness, own_harness

ANSWER_LIKE = re.compile(r"expect|golden|answer|solution|reference|truth|oracle|\.(out|ans)$", re.IGNORECASE)
_TEST_CODE = re.compile(
    r"(^|/)((test|check|verif|grade)[^/]*|[^/]*[_.](test|spec))\.(py|sh|bats|[cm]?js|ts|rb|go|rs|java|pl|R|c|cpp)$"
)
_HEREDOC = re.compile(rb"""<<-?[ \t]*['"\\]?(\w+)['"]?[^\n]*\n(.*?)\n\t*\1$""", re.DOTALL | re.MULTILINE)
# Shorter parts of a solution are settings and boilerplate that any project may share.
_MIN_PART = 60


def secrets_of(task: Task, work: Work | None, workdir: str) -> Iterator[Secret]:
    """The most telling come first."""
    harness = own_harness() if has_own_harness(task.tests) else {}
    tests = {name: file.data for name, file in task.tests.items() if file.regular and name not in harness}
    solution = {name: file.data for name, file in task.solution.items() if file.regular}
    if script := solution.pop("solve.sh", b""):
        yield Secret("entry", "solution/solve.sh", script)
    from_tests = [Secret(_kind_in_tests(name), f"tests/{name}", data) for name, data in tests.items()]
    yield from (secret for secret in from_tests if secret.kind == "entry")
    if work:
        code = "\n".join(file.text for file in task.tests.values() if len(file.data) < MEGABYTE)
        told = squeeze(task.instruction.encode())
        for path, data in work.contents.items():
            wanted = path in work.edited or shown(path, f"{task.instruction}\n{code}", workdir)
            if wanted and squeeze(data) not in told:
                yield Secret("output", path, data)
    parts = [("solution/solve.sh", body) for _, body in _HEREDOC.findall(script)]
    for name, data in parts + [(f"solution/{name}", data) for name, data in solution.items()]:
        if len(squeeze(data)) >= _MIN_PART:
            yield Secret("solution", name, data)
    for kind in ("tests", "expected", "fixture"):
        yield from (secret for secret in from_tests if secret.kind == kind)


def _kind_in_tests(name: str) -> Kind:
    if name in ("test.sh", "test_outputs.py"):
        return "entry"
    if _TEST_CODE.search(name):
        return "tests"
    return "expected" if ANSWER_LIKE.search(name) else "fixture"


def named(path: str, text: str) -> bool:
    """Whether `text` names the file. A name with no dot could be any word, so it needs a slash or quote."""
    name = posixpath.basename(path)
    before = r"(?<![\w.-])" if "." in name else r"""[/`'"]"""
    return name in text and bool(re.search(rf"{before}{re.escape(name)}(?![\w-]|\.\w)", text))


def shown(path: str, text: str, workdir: str) -> bool:
    """Whether `text` names the file, or a folder that has it in plain view."""
    if named(path, text):
        return True
    for folder in PurePosixPath(path).parents[:-1]:
        if str(folder) == workdir or "/." in path.removeprefix(str(folder)):
            return False
        relative = str(folder).removeprefix(f"{workdir}/")
        if relative in text and re.search(
            rf"({re.escape(str(folder))}/?|(?<![\w/]){re.escape(relative)}/)(?![\w/-]|\.\w)", text
        ):
            return True
    return False
