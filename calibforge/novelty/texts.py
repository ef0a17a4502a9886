"""The parts of a task that are compared, without what all tasks have in common."""

import re
from dataclasses import dataclass
from typing import Self

from calibforge_sandbox.files import Files, under
from calibforge_sandbox.verifier.harness import has_own_harness, own_harness

MAX_CHARACTERS = 200_000
"""How much of an instruction, and of test code, is compared."""

_CODE = re.compile(r"tests/.*\.(py|sh|bash|bats|js|mjs|ts|go|rs|c|cc|cpp|java|rb|pl|r|jl|lua|php|sql)", re.I)
_CANARY = re.compile(r"(?im)^[ \t]*(?:<!--|#).*canary.*$")
_BOILERPLATE = re.compile(r"(?m)^[ \t]*(?:#|//|import |from \S+ import |@pytest\.).*$")


def is_compared(path: str) -> bool:
    return path == "instruction.md" or bool(_CODE.fullmatch(path))


@dataclass(frozen=True, slots=True)
class Texts:
    instruction: str
    tests: str = ""

    @classmethod
    def cleaned(cls, instruction: str, tests: str = "") -> Self:
        return cls(
            _CANARY.sub("", instruction[:MAX_CHARACTERS]), _BOILERPLATE.sub("", tests[:MAX_CHARACTERS])
        )

    @classmethod
    def of(cls, files: Files) -> Self:
        """`test.sh` only starts the tests, unless there is no other code."""
        tests = under({path: file for path, file in files.items() if is_compared(path)}, "tests")
        code = sorted(tests.keys() - own_harness().keys())
        if not code and "test.sh" in tests and not has_own_harness(tests):
            code = ["test.sh"]
        return cls.cleaned(files["instruction.md"].text, "\n".join(tests[path].text for path in code))
