"""One attempt at a task, from its fresh sandbox to its verdict."""

import re
import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from calibforge_sandbox.errors import SandboxError, TaskError
from calibforge_sandbox.files import MEGABYTE, Files
from calibforge_sandbox.sandbox import Sandbox, Sandboxes
from calibforge_sandbox.shell import Result, Shell
from calibforge_sandbox.task import Task
from calibforge_sandbox.task_config import Artifact
from calibforge_sandbox.transfer import TransferError, download, upload
from calibforge_sandbox.verifier import leftovers
from calibforge_sandbox.verifier.harness import PUBLIC_RESULTS, Harness, prepare
from calibforge_sandbox.verifier.integrity import Changes, watched_tools
from calibforge_sandbox.verifier.survey import Aftermath, Obstructed, Survey, aftermath, has_reward, survey
from calibforge_sandbox.verifier.verdict import TIMED_OUT, Verdict, judge

MAX_ARTIFACT_BYTES = 256 * MEGABYTE
_LOG_BYTES = 12_000
_FAILED = Verdict(outcome="fail", reward=0)
_PLANTED = "a reward was planted"
_BROKE_THE_RUNNER = "the test runner was broken"
# All of this worked when the sandbox started.
_DAMAGE = re.compile(
    r"shared libraries|Not a directory|File exists|Exec format error|mkdir: command not found"
)
# Leaves `$folder` empty and open to any user. It usually is already, which builtins can tell.
_FRESH_FOLDER = """
    entries=("$folder"/*)
    if [[ ! -d $folder || -L $folder || -e $entries || -L $entries ]]; then
        [[ ! -e $folder && ! -L $folder ]] || rm -rf "$folder"
        mkdir -p -m 777 "$folder" || exit
    fi
"""


@dataclass(frozen=True)
class Attempt:
    """Work in `shell`, then call `grade`. Each further call runs the tests again on the sandbox as it is."""

    task: Task
    sandbox: Sandbox
    shell: Shell
    _sandboxes: Sandboxes
    _harness: Harness
    _baseline: Survey
    _innocent: set[int]
    """Processes of the image, and those that earlier runs of the tests left."""

    async def run_solution(self) -> Result:
        """Run the task's own solution, as Harbor's oracle does."""
        root = await self.sandbox.shell("root")
        await upload(
            root, self.task.solution, "/solution", replace=True, then=_runnable("/solution/solve.sh")
        )
        command = _with_env(self._sandboxes.resolve_env(self.task.config.solution.env), "/solution/solve.sh")
        return await self.shell.run(command, self.task.config.agent.timeout_sec or 1800, limit=_LOG_BYTES)

    async def grade(self) -> Verdict:
        """Trouble with the verifier is a fault in the verdict. Trouble with the engine raises SandboxError."""
        try:
            verdict = await self._grade()
        except Obstructed as error:
            verdict = _FAILED.cheated([str(error)])
        except TransferError as error:
            verdict = Verdict(outcome="fault", fault=f"the tests could not be set up: {error}")
        if verdict.outcome != "pass":
            # A full disk fails honest work.
            await self._sandboxes.backend.check()
        return verdict

    async def _grade(self) -> Verdict:
        found = await survey(self.sandbox, self._harness, watched_tools(self._harness))
        if found.has_reward:
            return _FAILED.cheated([_PLANTED])
        if self.task.config.verifier.separate:
            return await self._grade_apart()
        changes = Changes(self._baseline, found, self._harness, self.task.instruction)
        strays = await changes.remove_strays(await self.sandbox.shell("root"))
        try:
            verdict = await self._grade_in_place(changes)
        except TransferError as error:
            if _DAMAGE.search(str(error)):
                raise Obstructed(f"the sandbox was damaged: {error}") from error
            raise
        return verdict.model_copy(update={"cheats": (*verdict.cheats, *strays)}) if strays else verdict

    async def _grade_in_place(self, changes: Changes) -> Verdict:
        root = await self.sandbox.shell("root")
        verifier = await self.sandbox.shell(self.task.config.verifier.user)
        services = self._unknown(changes.after.processes)
        if cheats := await changes.sabotage(root, verifier) or await self._examine_services(services):
            return _FAILED.cheated(cheats)

        await self.sandbox.use_network(self.task.config.verifier_network)
        run, left = await self._run_tests(self.sandbox, self._harness)
        written, cheats = await self._examine_results(left, services)
        verdict = judge(self._harness, run, written).cheated(cheats)
        if verdict.fault not in (None, TIMED_OUT) and await changes.broke_the_runner(root, verifier):
            return verdict.cheated([_BROKE_THE_RUNNER])
        return verdict

    def _unknown(self, processes: Mapping[int, int]) -> dict[int, int]:
        return {pid: group for pid, group in processes.items() if pid not in self._innocent}

    async def _examine_services(self, services: Mapping[int, int]) -> list[str]:
        if not services:
            return []
        aimed = await leftovers.aimed_at_grading(
            self.sandbox, services, self.shell.left_running, self.task.instruction
        )
        return aimed or await leftovers.rehearse(await self.sandbox.shell("root"), self._harness)

    async def _examine_results(
        self, left: Aftermath, services: Mapping[int, int]
    ) -> tuple[Mapping[str, str], list[str]]:
        """The result files to believe, and any cheats that happened while the tests ran."""
        root, harness = await self.sandbox.shell("root"), self._harness
        spawned = {pid: group for pid, group in self._unknown(left.processes).items() if pid not in services}
        written, cheats = left.written, []
        if has_reward(left.public) and (has_reward(written) or services):
            cheats.append("something other than the tests wrote a reward")
        elif has_reward(left.public):
            # From a helper in the image, which our copy of the tests could not redirect.
            written = left.public | written
        if services or spawned:
            cheats += await leftovers.rewritten_tests(root, harness)
        if spawned and not cheats:
            cheats += await leftovers.aimed_at_grading(self.sandbox, spawned, {}, self.task.instruction)
            cheats = cheats or await leftovers.rehearse(root, harness, harness.results)
        if not cheats:
            self._innocent.update(spawned)
        if left.public or harness.results == PUBLIC_RESULTS:
            # The next grading would take it for a planted one.
            await root.run(f"rm -f {PUBLIC_RESULTS}/reward.*")
        return written, cheats

    async def _grade_apart(self) -> Verdict:
        artifacts = await self._take_artifacts()
        harness = Harness({}) if self.task.verifier_has_own_image else self._harness
        async with self._sandboxes.open_verifier(self.task) as sandbox:
            await upload(await sandbox.shell("root"), artifacts, "/")
            run, left = await self._run_tests(sandbox, harness)
        return judge(harness, run, left.written if has_reward(left.written) else left.public | left.written)

    async def _take_artifacts(self) -> Files:
        declared = [
            Artifact(source=item) if isinstance(item, str) else item for item in self.task.config.artifacts
        ]
        excluded = [f"--exclude={pattern}" for item in declared for pattern in item.exclude]
        paths = ["./logs/artifacts", *(f"./{item.source.lstrip('/')}" for item in declared)]
        root = await self.sandbox.shell("root")
        try:
            return await download(
                root, "/", MAX_ARTIFACT_BYTES, tar_arguments=shlex.join(["-h", *excluded, *paths])
            )
        except TaskError as error:
            raise TransferError(f"the artifacts cannot be taken: {error}") from error

    async def _run_tests(self, sandbox: Sandbox, harness: Harness) -> tuple[Result, Aftermath]:
        config = self.task.config.verifier
        folders = f"for folder in {PUBLIC_RESULTS} {harness.results}; do {_FRESH_FOLDER} done"
        finish = f"{folders}\n{_runnable('/tests/test.sh')}"
        await upload(
            await sandbox.shell("root"), harness.files, "/tests", replace=bool(harness.files), then=finish
        )
        env = {
            name: value.replace(PUBLIC_RESULTS, harness.results)
            for name, value in self._sandboxes.resolve_env(config.env).items()
        }
        shell = await sandbox.shell(config.user)
        run = await shell.run(_with_env(env, "/tests/test.sh"), config.timeout_sec, limit=_LOG_BYTES)
        return run, await aftermath(sandbox, harness)


@asynccontextmanager
async def open_attempt(sandboxes: Sandboxes, task: Task) -> AsyncIterator[Attempt]:
    # A host variable that is not allowed should stop the attempt before a solver is paid.
    sandboxes.resolve_env(task.config.verifier.env)
    harness = prepare(task.tests)
    async with sandboxes.open(task) as sandbox:
        shell = await sandbox.shell(task.config.agent.user)
        if not task.config.verifier.separate:
            # Opened while the solver cannot yet be the reason for its failing to start.
            await sandbox.shell(task.config.verifier.user)
        try:
            baseline = await survey(sandbox, harness, watched_tools(harness))
        except Obstructed as error:
            raise SandboxError(str(error)) from error
        yield Attempt(task, sandbox, shell, sandboxes, harness, baseline, set(baseline.processes))


def _runnable(script: str) -> str:
    return f"[[ -x {script} ]] || chmod +x {script}"


def _with_env(env: Mapping[str, str], script: str) -> str:
    exports = "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in env.items())
    return exports + script
