"""A failure that ran into a time limit on a starved machine says nothing about the solver."""

import re

from calibforge_sandbox.errors import SandboxError
from calibforge_sandbox.verifier.grading import Attempt
from calibforge_sandbox.verifier.verdict import Verdict

MAX_LOAD_PER_CORE = 6
"""The default number of containers, each with one busy process, makes 4."""
LONG_SECONDS = 30
"""Shorter limits are a solver's way to end a server, or a test's to catch a hang."""

_TIMEOUT = re.compile(r"TimeoutExpired|TimeoutError|timed out", re.IGNORECASE)
# The sandbox's kernel is asked, since the daemon may be on another machine.
_LOAD = 'read -r one five _ </proc/loadavg; set -- /sys/devices/system/cpu/cpu[0-9]*; echo "$one $five $#"'


async def require_fair_chance(attempt: Attempt, verdict: Verdict, grading_seconds: float) -> None:
    """Raises SandboxError if the failure may be the machine's."""
    if verdict.outcome != "fail" or verdict.cheats:
        return
    tests_overran = grading_seconds >= LONG_SECONDS and _TIMEOUT.search(verdict.log)
    if not (tests_overran or attempt.shell.longest_overrun >= LONG_SECONDS):
        return
    answer = (await (await attempt.sandbox.shell("root")).run(_LOAD)).output
    if figures := re.fullmatch(r"(\d+\.\d+) (\d+\.\d+) (\d+)\n", answer):
        load, cores = max(float(figures[1]), float(figures[2])), int(figures[3])
        if load > MAX_LOAD_PER_CORE * cores:
            raise SandboxError(
                f"the attempt ran into a time limit on an overloaded machine (load {load:.0f} on {cores} "
                "cores), so its failure does not count. Stop other work there, or lower sandbox.containers"
            )
