"""The test files that go into a sandbox: ours for our tasks, and a watched copy of anyone else's."""

import re
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources

from calibforge_sandbox.files import EXECUTABLE, File, Files

PUBLIC_RESULTS = "/logs/verifier"
_PROBE = "calibforge_probe.py"
_ATTACH = f"\n__import__('runpy').run_path('/tests/{_PROBE}')['attach'](globals())\n".encode()
_PYTEST_CONFIGS = {"pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg"}
_INSTALL = re.compile(r"\b(install|add)\b[^;&|\n]*|(--with|-w)[ =]\S+|(?<![\w$])#.*")
_RUNS_PYTEST = re.compile(r"(?<![\w-])(pytest|py\.test)(?![\w.=<>-])(?P<arguments>.*)")
_NAMES_TESTS_FOLDER = re.compile(r"""(?<![\w.}])/tests\b|\$\{?TESTS?_DIR""")
_NAMES_LOGS_ALONE = re.compile(rb"(?<![\w.}])/logs(?![\w/])")


@cache
def own_harness() -> Files:
    """What the pipeline adds to the `tests/` folder of every task that it writes."""
    package = resources.files(__package__)
    return {
        "test.sh": File(package.joinpath("test.sh").read_bytes(), EXECUTABLE),
        _PROBE: File(package.joinpath("probe.py").read_bytes()),
    }


def has_own_harness(tests: Files) -> bool:
    return "test.sh" in tests and f"/tests/{_PROBE}".encode() in tests["test.sh"].data


@dataclass(frozen=True)
class Harness:
    files: Files
    results: str
    """Where these tests write their reward."""
    uses_pytest: bool
    probed: bool
    """Whether the probe must report if pytest starts."""


def prepare(tests: Files, private_results: str) -> Harness:
    """Add the probe where that is safe, and move the reward to a folder that the solver cannot know."""
    files = dict(tests)
    script = files.get("test.sh", File(b"")).text.replace("\\\n", " ")
    if "test.sh" in files:
        files["test.sh"] = replace(files["test.sh"], mode=EXECUTABLE)
    calls = [call["arguments"] for call in _RUNS_PYTEST.finditer(_INSTALL.sub("", script))]
    own = has_own_harness(tests)
    # Tests that are copied elsewhere would take our conftest along, over the project's own.
    runs_in_place = any(map(_NAMES_TESTS_FOLDER.search, calls)) and not re.search(
        r"noconftest|cp .*/tests/?[.* ]", script
    )
    if runs_in_place and not own:
        files[_PROBE] = own_harness()[_PROBE]
        files["conftest.py"] = File(files.get("conftest.py", File(b"")).data + _ATTACH)
        if not _PYTEST_CONFIGS & set(files):
            # Ends pytest's search for configuration and conftests at /tests.
            files["pytest.ini"] = File(b"[pytest]\n")
    texts = [file.data for file in tests.values() if not file.binary]
    public = PUBLIC_RESULTS.encode()
    movable = any(public in text for text in texts) and not any(map(_NAMES_LOGS_ALONE.search, texts))
    if movable:
        files = {
            name: file
            if file.binary
            else replace(file, data=file.data.replace(public, private_results.encode()))
            for name, file in files.items()
        }
    return Harness(
        files, private_results if movable else PUBLIC_RESULTS, own or bool(calls), own or runs_in_place
    )
