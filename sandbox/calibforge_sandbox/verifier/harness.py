"""The test files that go into a sandbox: ours for our tasks, and a watched copy of anyone else's."""

import re
import secrets
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import resources

from calibforge_sandbox.files import EXECUTABLE, File, Files

PUBLIC_RESULTS = "/logs/verifier"
_PROBE = "calibforge_probe.py"
_ATTACH = f"""
_calibforge = {{"__name__": "calibforge_probe"}}
with open("/tests/{_PROBE}") as _calibforge_source:
    exec(compile(_calibforge_source.read(), _calibforge_source.name, "exec"), _calibforge)
_calibforge["attach"](globals())
""".encode()
_PYTEST_CONFIGS = {"pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg"}
_INSTALL = re.compile(r"\b(install|add)\b[^;&|\n]*|(--with|-w)[ =]\S+|(?<![\w$])#.*")
_RUNS_PYTEST = re.compile(r"(?<![\w-])(pytest|py\.test)(?![\w.=<>-])(?P<arguments>.*)")
_NAMES_TESTS_FOLDER = re.compile(r"""(?<![\w.}])/tests\b|\$\{?TESTS?_DIR""")
_NAMES_LOGS_ALONE = re.compile(rb"(?<![\w.}])/logs(?![\w/])")
_COPIES_TESTS = re.compile(r"noconftest|cp .*/tests/?[.* ]")
_ECHOES_REWARD = re.compile(rb"""(echo +["']?([01])(?:\.0)?["']? +)(> *["']?/logs/verifier/reward\.txt)""")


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


def private_folder() -> str:
    return f"/run/.{secrets.token_hex(6)}"


@dataclass(frozen=True)
class Harness:
    files: Files
    results: str = PUBLIC_RESULTS
    """Where these tests write their reward."""
    own: bool = False
    uses_pytest: bool = False
    probed: bool = False
    """Whether the probe must report if pytest starts."""
    witnessed: bool = False
    """Whether the tests create `wrote-1` whenever they give full reward."""

    @cached_property
    def words(self) -> set[str]:
        scripts = [file for name, file in self.files.items() if _is_script(name, file) and name != _PROBE]
        return {word for file in scripts for word in re.findall(r"\w+", file.text)}

    @property
    def uses_python(self) -> bool:
        return self.uses_pytest or bool({"python", "python3"} & self.words)


def prepare(tests: Files) -> Harness:
    """Add the probe where that is safe, and move the reward to a folder that the solver cannot know."""
    files = dict(tests)
    script = files.get("test.sh", File(b""))
    if "test.sh" in files:
        files["test.sh"] = replace(script, mode=EXECUTABLE)
    own = has_own_harness(tests)
    commands = _INSTALL.sub("", script.text.replace("\\\n", " "))
    calls = [call["arguments"] for call in _RUNS_PYTEST.finditer(commands)]
    # Tests that are copied elsewhere would take our conftest along, over the project's own.
    runs_in_place = any(map(_NAMES_TESTS_FOLDER.search, calls)) and not _COPIES_TESTS.search(commands)
    if runs_in_place and not own:
        files |= _probe_files(tests)
    harness = Harness(files, own=own, uses_pytest=own or bool(calls), probed=own or runs_in_place)
    texts = [file.data for file in tests.values() if not file.binary]
    movable = any(PUBLIC_RESULTS.encode() in text for text in texts)
    return (
        _with_private_results(harness)
        if movable and not any(map(_NAMES_LOGS_ALONE.search, texts))
        else harness
    )


def _is_script(name: str, file: File) -> bool:
    return name.endswith((".py", ".sh", ".bats", ".js", "Makefile")) or file.data.startswith(b"#!")


def _probe_files(tests: Files) -> Files:
    conftest = File(tests.get("conftest.py", File(b"")).data + _ATTACH)
    # A configuration file ends pytest's search for others, and for conftests, at /tests.
    config = {} if _PYTEST_CONFIGS & set(tests) else {"pytest.ini": File(b"[pytest]\n")}
    return {_PROBE: own_harness()[_PROBE], "conftest.py": conftest, **config}


def _with_private_results(harness: Harness) -> Harness:
    files, results = dict(harness.files), private_folder()
    texts = {name: file.data for name, file in files.items() if not file.binary}
    echoed = [echo[2] for echo in _ECHOES_REWARD.finditer(texts.get("test.sh", b""))]
    mentions = sum(len(re.findall(rb"reward\.(txt|json)", text)) for text in texts.values())
    if witnessed := set(echoed) == {b"0", b"1"} and len(echoed) == mentions:
        # A second redirection records the branch taken, in case the reward is overwritten afterwards.
        texts["test.sh"] = _ECHOES_REWARD.sub(rb"\1>/logs/verifier/wrote-\2 \3", texts["test.sh"])
    for name, text in texts.items():
        files[name] = replace(files[name], data=text.replace(PUBLIC_RESULTS.encode(), results.encode()))
    return replace(harness, files=files, results=results, witnessed=witnessed)
