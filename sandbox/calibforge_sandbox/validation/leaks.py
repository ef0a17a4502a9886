"""Copies of the solution, the tests or the expected outputs that a solver could read.

Content alone cannot tell a leak from an input: a task may be to recover a file, and tests may carry the
input that they check. So a doubtful file is taken away. If the solution does as well without it, it leaked.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import anyio

from calibforge_sandbox.dockerfile import build_context
from calibforge_sandbox.files import MEGABYTE
from calibforge_sandbox.sandbox import Sandboxes
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.answers import ANSWER_LIKE, named, secrets_of, shown
from calibforge_sandbox.validation.filesystem import is_system
from calibforge_sandbox.validation.findings import Finding, Severity, listed
from calibforge_sandbox.validation.inventory import Inventory
from calibforge_sandbox.validation.runs import Work, observe_solution
from calibforge_sandbox.validation.search import MIN_INSIDE, Match, Secret, search
from calibforge_sandbox.validation.structure import build_folders

MAX_SECRETS = 300
_MAX_FINDINGS = 8
_SHORT_ANSWER_BYTES = 64
Ruling = Literal["error", "advice", "doubtful", "innocent"]


async def check_leaks(
    sandboxes: Sandboxes, task: Task, inventory: Inventory, work: Work | None, *, own: bool
) -> list[Finding]:
    if not inventory.listing:
        return [_skipped("The image has no GNU find, so it was not searched for copies of the answer.")]
    secrets = await anyio.to_thread.run_sync(lambda: list(secrets_of(task, work, inventory.workdir)))
    places = inventory.files | _variables(task, inventory)
    matches, unfinished = await anyio.to_thread.run_sync(search, secrets[:MAX_SECRETS], places)
    triage = _Triage(task, inventory.workdir, work, own)
    rulings = {match: triage.rule(match) for match in _news(matches, work)}
    doubtful = [match for match, ruling in rulings.items() if ruling == "doubtful"]
    leaks = [match for match, ruling in rulings.items() if ruling == "error"]
    leaks += await _not_needed(sandboxes, task, work, doubtful) if work else []
    advice = [match for match, ruling in rulings.items() if ruling == "advice"]

    findings = [*_reserved_folders(inventory), *_describe(leaks, "error"), *_describe(advice, "advice")]
    if not findings:
        findings += await anyio.to_thread.run_sync(_in_earlier_layers, task, secrets)
    if unread := inventory.unread + unfinished:
        findings.append(_skipped(f"Not searched, being too large or unreadable: {listed(unread)}."))
    if len(secrets) > MAX_SECRETS:
        findings.append(
            _skipped(f"Only {MAX_SECRETS} of {len(secrets)} answer and test files were looked for.")
        )
    return findings


def _variables(task: Task, inventory: Inventory) -> dict[str, bytes]:
    """As places named `$NAME`. Those that the instruction or solution mentions are inputs."""
    texts = {
        name: task.files[name].text for name in ("task.toml", "environment/Dockerfile") if name in task.files
    }
    declared = set(re.findall(r"\w+", " ".join(texts.values())))
    used = " ".join([task.instruction, *(file.text for file in task.solution.values())])
    inputs = set(re.findall(r"\w+", used))
    return {
        f"${name}": value
        for name, value in inventory.variables.items()
        if name not in inputs and (name in declared or len(value) > 2 * MIN_INSIDE)
    }


def _news(matches: list[Match], work: Work | None) -> Iterator[Match]:
    """Drop what was already in a file that the solution edits: a solver is meant to start from that."""
    edited = work.edited if work else frozenset()
    known = {(match.secret, match.extent == "nearly") for match in matches if match.place in edited}
    for match in matches:
        is_whole_entry = match.secret.kind == "entry" and match.extent != "nearly"
        if is_whole_entry or not known & {(match.secret, False), (match.secret, match.extent == "nearly")}:
            yield match


@dataclass(frozen=True)
class _Triage:
    """What can be said of a match without running anything."""

    task: Task
    workdir: str
    work: Work | None
    own: bool

    def rule(self, match: Match) -> Ruling:
        secret, place, instruction = match.secret, match.place, self.task.instruction
        is_shown = shown(place, instruction, self.workdir)
        same_name = posixpath.basename(place) == posixpath.basename(secret.name)
        concealed = not is_shown and (
            bool(match.route) or "/." in place or not place.startswith(posixpath.join(self.workdir, ""))
        )
        if match.extent == "nearly":
            # A solution may well start from a stock configuration.
            return "error" if concealed and not is_system(place) else "innocent"
        match secret.kind:
            case "entry":
                visible_tests = secret.name.startswith("tests/") and named(place, instruction)
                return "advice" if visible_tests and not self.own else "error"
            case "tests":
                # A pristine copy of the project's own tests keeps a solver from editing them.
                return "advice" if is_shown or same_name else "error"
            case "solution" if match.extent == "whole" and named(place, instruction):
                return "innocent"
            case "output" if match.extent == "whole" and not is_shown and ANSWER_LIKE.search(place):
                return "error"
            case "output" if is_shown and match.extent == "inside" and len(secret.data) < _SHORT_ANSWER_BYTES:
                return "innocent"
            case "expected" if is_shown:
                return "advice" if match.extent == "whole" else "innocent"
            case "fixture" if same_name or not concealed or match.extent == "inside":
                return "innocent"
        if self.work and not place.startswith("$"):
            return "doubtful"
        return (
            "advice"
            if secret.kind == "fixture" or (secret.kind, match.extent) == ("expected", "inside")
            else "error"
        )


async def _not_needed(sandboxes: Sandboxes, task: Task, work: Work, doubtful: list[Match]) -> list[Match]:
    # Whole copies are tried alone first, so that a true input which holds the answer does not excuse them.
    whole = [match for match in doubtful if match.extent == "whole"]
    concealed = [match for match in whole if not named(match.place, task.instruction)]
    tried: list[set[str]] = [set()]
    for suspects in (concealed, whole, doubtful):
        if (places := {match.place for match in suspects}) in tried:
            continue
        tried.append(places)
        without = await observe_solution(sandboxes, task, places)
        if leaks := [match for match in suspects if _does_without(match.secret, without)]:
            return leaks
    return []


def _does_without(secret: Secret, work: Work) -> bool:
    if secret.kind == "output":
        return work.contents.get(secret.name) == secret.data
    return work.verdict.outcome == "pass"


def _reserved_folders(inventory: Inventory) -> Iterator[Finding]:
    if found := [path for path in inventory.listing if path.startswith(("/tests/", "/solution/"))]:
        message = (
            f"The image holds {listed(found)}. /tests and /solution are filled only for grading, "
            "and must be absent while a solver works. Remove them from the Dockerfile."
        )
        yield Finding(check="leak", message=message)


def _describe(matches: list[Match], severity: Severity) -> Iterator[Finding]:
    by_place: dict[str, Match] = {}
    for match in sorted(matches, key=lambda match: match.extent != "whole"):
        by_place.setdefault(match.place, match)
    for place, match in islice(sorted(by_place.items()), _MAX_FINDINGS):
        secret = match.secret
        route = f" (through {', '.join(match.route)})" if match.route else ""
        holds = {"whole": "is a copy of", "inside": "contains", "nearly": "contains nearly all of"}[
            match.extent
        ]
        what = {
            "output": f"what the solution writes to {secret.name}",
            "solution": f"code from {secret.name}",
        }
        remedy = (
            "Keep it out of the image."
            if severity == "error"
            else "Make sure that a solver is meant to see it."
        )
        if secret.kind == "output":
            remedy += " If the task is to find it there, have the solution read it from there."
        subject = what.get(secret.kind, secret.name)
        message = f"A solver can read {place}, which{route} {holds} {subject}. {remedy}"
        yield Finding(check="leak", message=message, severity=severity)


def _in_earlier_layers(task: Task, secrets: list[Secret]) -> list[Finding]:
    """A solver sees only the last layer, but whoever has the image can unpack the others."""
    folder = build_folders(task).get("environment")
    context = {
        name: file.data for name, file in build_context(folder or {}).items() if len(file.data) < MEGABYTE
    }
    matches, _ = search([secret for secret in secrets if secret.kind == "entry"], context)
    return [
        Finding(
            check="leak",
            message=f"environment/{match.place} holds a copy of {match.secret.name}. A solver cannot read it, "
            "but it may remain in the image's earlier layers.",
            severity="advice",
        )
        for match in matches[:_MAX_FINDINGS]
        if match.extent != "nearly"
    ]


def _skipped(message: str) -> Finding:
    return Finding(check="leak", message=message, severity="skipped")
