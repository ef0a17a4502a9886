"""Looking at a sandbox before and after the solver. The other half is `inspect.sh`."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import resources

from calibforge_sandbox.errors import SandboxError
from calibforge_sandbox.files import MEGABYTE
from calibforge_sandbox.sandbox import Sandbox
from calibforge_sandbox.verifier.harness import PUBLIC_RESULTS, Harness

Records = defaultdict[str, dict[str, str]]

# `python -m pytest` would load these from the working directory in place of pytest.
_SHADOWS = ("pytest.py", "pytest/__init__.py", "_pytest/__init__.py", "pluggy.py", "pluggy/__init__.py")
_ABOVE_THE_TESTS = ("/conftest.py", "/pytest.ini")


class Obstructed(Exception):
    """What the solver did to the sandbox keeps grading from running at all."""


@dataclass(frozen=True)
class Survey:
    """The state of all that the tests will rely on."""

    tools: dict[str, str]
    """Each tool's path, as the tests would find it."""
    scripts: frozenset[str]
    """The tools that are scripts."""
    stamps: dict[str, str]
    strays: frozenset[str]
    """Files that pytest would pick up from outside /tests."""
    processes: dict[int, int]
    """The group of each process that is not one of our shells."""
    has_reward: bool

    def changed_since(self, before: "Survey") -> list[str]:
        return sorted({path for path, _ in before.stamps.items() ^ self.stamps.items()})


@dataclass(frozen=True)
class Aftermath:
    """What a run of the tests left behind."""

    written: dict[str, str]
    public: dict[str, str]
    """The files in the usual results folder, if the tests were told to write elsewhere."""
    processes: dict[int, int]


async def survey(sandbox: Sandbox, harness: Harness, tools: Iterable[str]) -> Survey:
    strays = (*_SHADOWS, *(() if sandbox.workdir == "/" else _ABOVE_THE_TESTS)) if harness.uses_pytest else ()
    found = await inspect(
        sandbox,
        ["tools", *tools],
        ["python_files" if harness.uses_python else ":"],
        ["stamps"],
        ["present", "stray", *strays],
        ["results", "public", PUBLIC_RESULTS],
        ["processes"],
    )
    stamps = (line.partition("|") for line in found["stamps"].get("", "").splitlines())
    return Survey(
        tools=found["tool"],
        scripts=frozenset(found["script"]),
        stamps={path: stamp for stamp, _, path in stamps},
        strays=frozenset(found["stray"]),
        processes=_foreign_processes(sandbox, found),
        has_reward=has_reward(found["public"]),
    )


async def aftermath(sandbox: Sandbox, harness: Harness) -> Aftermath:
    found = await inspect(
        sandbox,
        ["results", "written", harness.results],
        ["results", "public", PUBLIC_RESULTS] if harness.results != PUBLIC_RESULTS else [":"],
        ["processes"],
    )
    return Aftermath(found["written"], found["public"], _foreign_processes(sandbox, found))


async def running_processes(sandbox: Sandbox) -> dict[int, int]:
    return _foreign_processes(sandbox, await inspect(sandbox, ["processes"]))


def has_reward(results: Iterable[str]) -> bool:
    return any(name.startswith("reward.") for name in results)


async def inspect(sandbox: Sandbox, *calls: list[str]) -> Records:
    """Call functions of `inspect.sh` as root, all in one round trip."""
    script = "\n".join([_functions(), *map(shlex.join, calls), "exit 0"])
    result = await (await sandbox.shell("root")).run(script, limit=64 * MEGABYTE)
    if result.timed_out:
        raise SandboxError("the sandbox stopped answering during grading")
    if not result.ok:
        raise Obstructed("the shell that grades was broken or killed")
    fields = result.data.decode(errors="replace").split("\0")
    records: Records = defaultdict(dict)
    for kind, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        earlier = records[kind].get(name)
        records[kind][name] = value if earlier is None else f"{earlier}\n{value}"
    return records


def _foreign_processes(sandbox: Sandbox, found: Records) -> dict[int, int]:
    groups = {int(pid): int(group) for pid, group in found["process"].items()}
    return {pid: group for pid, group in groups.items() if pid != 1 and group not in sandbox.shell_groups}


@cache
def _functions() -> str:
    return re.sub(r"(?m)^ +|^#.*", "", resources.files(__package__).joinpath("inspect.sh").read_text())
