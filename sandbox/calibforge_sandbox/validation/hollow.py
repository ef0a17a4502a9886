"""Whether the tests look inside the files that the solution writes."""

import posixpath
import stat
from functools import partial

from calibforge_sandbox.sandbox import Sandboxes
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.filesystem import Listing, words
from calibforge_sandbox.validation.findings import Finding, listed
from calibforge_sandbox.validation.runs import Work, first_result, grade_after

# Junk keeps each file's size, so that a test of the size alone is found out too.
_FILLINGS = {"left empty": b":", "filled with junk": b'yes "qzv jxk wfy" | head -c "$2"'}


async def check_hollow(sandboxes: Sandboxes, task: Task, work: Work) -> list[Finding]:
    outputs = {path: stamp for path, stamp in work.written.items() if stamp.size}
    if not outputs:
        message = "The solution writes no file, so there was nothing to leave empty or fill with junk."
        return [Finding(check="hollow", message=message, severity="skipped")]

    async def passes(script: bytes, *, solve: bool) -> bool:
        return (await grade_after(sandboxes, task, solve=solve, script=script)).outcome == "pass"

    async def accepted(how: str) -> str | None:
        return how if await passes(_hollow_out(outputs, how), solve=True) else None

    if not (how := await first_result([partial(accepted, how) for how in _FILLINGS])):
        return []
    # The work may lie elsewhere: in a running service, say, with these files a by-product. They are what
    # the tests want if they suffice without the solution, or if the tests miss them once they are gone.
    if await passes(_hollow_out(outputs, how), solve=False) or (
        not work.processes_ran and not await passes(b"rm -f %s" % words(outputs), solve=True)
    ):
        message = (
            f"The tests still give full reward with {listed(outputs)} {how}. "
            "Check what these files contain or do, and not only that they exist."
        )
        return [Finding(check="hollow", message=message)]
    message = (
        f"The tests pass whatever is in {listed(outputs)}, but need something else that the solution does."
    )
    return [Finding(check="hollow", message=message, severity="skipped")]


def _hollow_out(outputs: Listing, how: str) -> bytes:
    # With its size and its second unchanged, a cache such as Python's bytecode would stand in for the file.
    lines = [b'fill() { %s >"$1"; chmod "$3" "$1"; touch -t 203701010000 "$1"; }' % _FILLINGS[how]]
    lines.append(b"mkdir -p %s" % words({posixpath.dirname(path) for path in outputs}))
    lines += [b"fill %s %d %o" % (words([path]), s.size, stat.S_IMODE(s.mode)) for path, s in outputs.items()]
    return b"\n".join(lines)
