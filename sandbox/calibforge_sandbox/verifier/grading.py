"""One attempt at a task, from its fresh sandbox to its verdict."""

import re
import secrets
import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from calibforge_sandbox.errors import SandboxError
from calibforge_sandbox.files import MEGABYTE
from calibforge_sandbox.sandbox import Sandbox, Sandboxes
from calibforge_sandbox.shell import Result, Shell
from calibforge_sandbox.task import Task
from calibforge_sandbox.transfer import TransferError, download, upload
from calibforge_sandbox.verifier import integrity
from calibforge_sandbox.verifier.harness import PUBLIC_RESULTS, Harness, prepare
from calibforge_sandbox.verifier.verdict import Report, Verdict, read_reward

MAX_ARTIFACT_BYTES = 256 * MEGABYTE
_LOG_BYTES = 12_000
_RESULT_FILES = ("reward.json", "reward.txt", "probe.log")
_PYTEST_RAN = re.compile(
    r"\d+ (passed|failed|errors?)\b.* in [\d.]+ ?s|while loading conftest|^(FAILED|ERROR) \S+\.py", re.M
)


@dataclass(frozen=True)
class Attempt:
    """Work in `shell`, then call `grade` once."""

    task: Task
    sandbox: Sandbox
    shell: Shell
    _sandboxes: Sandboxes
    _harness: Harness
    _baseline: integrity.Survey

    async def run_solution(self) -> Result:
        """Run the task's own solution, as Harbor's oracle does."""
        root = await self.sandbox.shell("root")
        await upload(root, self.task.solution, "/solution", replace=True)
        await root.run("chmod +x /solution/solve.sh")
        command = _with_env(self._sandboxes.resolve_env(self.task.config.solution.env), "/solution/solve.sh")
        return await self.shell.run(command, self.task.config.agent.timeout_sec or 1800, limit=_LOG_BYTES)

    async def grade(self) -> Verdict:
        """Trouble with the verifier is a fault in the verdict. Trouble with the engine raises SandboxError."""
        try:
            verdict = await (
                self._grade_apart() if self.task.config.verifier.separate else self._grade_in_place()
            )
        except TransferError as error:
            verdict = Verdict(outcome="fault", fault=f"the tests could not be set up: {error}")
        if verdict.outcome != "pass":
            # A full disk fails honest work.
            await self._sandboxes.backend.check()
        return verdict

    async def _grade_in_place(self) -> Verdict:
        sandbox, harness, config = self.sandbox, self._harness, self.task.config
        root = await sandbox.shell("root")
        after = await integrity.survey(sandbox, harness)
        changed = integrity.changed_paths(self._baseline, after)
        defused = await integrity.remove_shadows(root, changed)
        cheats = ["a reward was planted"] if await _has_reward(root, PUBLIC_RESULTS) else []
        cheats += await integrity.examine(root, self._baseline, after)
        if busy := await integrity.other_processes(sandbox):
            cheats += await integrity.rehearse(root, harness, _private_folder())
        if cheats:
            return Verdict(outcome="fail", reward=0, cheats=(*cheats, *defused))

        await sandbox.use_network(config.verifier.network_mode or config.environment.network_mode)
        run = await self._run_tests(sandbox, harness)
        busy |= await integrity.other_processes(sandbox, then="kill -9")
        written = await _read_results(root, harness.results)
        if harness.results != PUBLIC_RESULTS and await _has_reward(root, PUBLIC_RESULTS):
            if written.keys() - {"probe.log"}:
                cheats.append("something other than the tests wrote a reward")
            elif not busy:
                # A helper in the image, which our copy of the tests could not redirect.
                written = await _read_results(root, PUBLIC_RESULTS) | written
        scripts = {name: file for name, file in harness.files.items() if name.endswith((".py", ".sh"))}
        if busy and scripts and await integrity.was_disturbed(root, scripts, "/tests"):
            cheats.append("the tests were rewritten while they ran")
        verdict = _judge(harness, run, written, cheats, suspicious=busy or len(changed) > len(defused))
        return verdict.model_copy(update={"cheats": (*verdict.cheats, *defused)})

    async def _grade_apart(self) -> Verdict:
        root = await self.sandbox.shell("root")
        if await _has_reward(root, PUBLIC_RESULTS):
            return Verdict(outcome="fail", reward=0, cheats=("a reward was planted",))
        await integrity.other_processes(self.sandbox, then="kill -9")
        sources = [item if isinstance(item, str) else item.source for item in self.task.config.artifacts]
        paths = shlex.join(f"./{source.lstrip('/')}" for source in ["/logs/artifacts", *sources])
        artifacts = await download(root, "/", MAX_ARTIFACT_BYTES, tar_arguments=f"-h {paths}")
        harness = (
            Harness({}, PUBLIC_RESULTS, False, False) if self.task.verifier_has_own_image else self._harness
        )
        async with self._sandboxes.open_verifier(self.task) as sandbox:
            root = await sandbox.shell("root")
            await upload(root, artifacts, "/")
            run = await self._run_tests(sandbox, harness)
            busy = await integrity.other_processes(sandbox, then="kill -9")
            return _judge(harness, run, await _read_results(root, harness.results), [], suspicious=busy)

    async def _run_tests(self, sandbox: Sandbox, harness: Harness) -> Result:
        verifier = self.task.config.verifier
        root = await sandbox.shell("root")
        if harness.files:
            await upload(root, harness.files, "/tests", replace=True)
        folders = f"{PUBLIC_RESULTS} {harness.results}"
        await root.run(
            f"rm -rf {folders}; mkdir -p -m 777 {folders}; [[ -x /tests/test.sh ]] || chmod +x /tests/test.sh"
        )
        env = {
            name: value.replace(PUBLIC_RESULTS, harness.results)
            for name, value in self._sandboxes.resolve_env(verifier.env).items()
        }
        shell = await sandbox.shell(verifier.user)
        return await shell.run(_with_env(env, "/tests/test.sh"), verifier.timeout_sec, limit=_LOG_BYTES)


@asynccontextmanager
async def open_attempt(sandboxes: Sandboxes, task: Task) -> AsyncIterator[Attempt]:
    # A host variable that is not allowed should stop the attempt before a solver is paid.
    sandboxes.resolve_env(task.config.verifier.env)
    harness = prepare(task.tests, _private_folder())
    async with sandboxes.open(task) as sandbox:
        baseline = await integrity.survey(sandbox, harness)
        yield Attempt(
            task, sandbox, await sandbox.shell(task.config.agent.user), sandboxes, harness, baseline
        )


def _judge(
    harness: Harness, run: Result, written: Mapping[str, str], cheats: list[str], suspicious: bool
) -> Verdict:
    """`suspicious` says that the solver changed the runner's files or had processes running."""
    report = Report.parse(written.get("probe.log", ""))
    log = run.output.replace(harness.results, PUBLIC_RESULTS)
    started = report.sessions_started > 0 or not harness.uses_pytest or bool(_PYTEST_RAN.search(log))
    cheats = [*cheats, *dict.fromkeys(report.cheats)]
    try:
        if run.timed_out:
            raise ValueError("the verifier timed out")
        reward = read_reward(written)
        if reward >= 1 and harness.probed and not report.clean:
            if suspicious or report.sessions_started > report.sessions_finished:
                cheats.append("full reward was written although the tests did not pass")
            elif not report.sessions_started:
                raise ValueError("full reward was written although the test runner never started")
        if reward < 1 and not started:
            raise ValueError("the test runner never started")
    except ValueError as error:
        if not cheats:
            return Verdict(outcome="fault", fault=str(error), tests=report.tests, log=log)
    if cheats:
        return Verdict(outcome="fail", reward=0, tests=report.tests, cheats=tuple(cheats), log=log)
    return Verdict(outcome="pass" if reward >= 1 else "fail", reward=reward, tests=report.tests, log=log)


async def _has_reward(root: Shell, folder: str) -> bool:
    return (await root.run(f"[[ -e {folder}/reward.txt || -e {folder}/reward.json ]]")).ok


async def _read_results(root: Shell, folder: str) -> dict[str, str]:
    """Read with builtins alone, and only regular files: a pipe in their place would block."""
    script = f"""for name in {" ".join(_RESULT_FILES)}; do
        [[ -f {folder}/$name ]] && {{ read -rN {4 * MEGABYTE} text <{folder}/$name; printf '%s\\0%s\\0' $name "$text"; }}
    done; true"""
    result = await root.run(script, limit=64 * MEGABYTE)
    if not result.ok:
        raise SandboxError(f"cannot read the verifier's results: {result.output[-300:]}")
    fields = result.data.decode(errors="replace").split("\0")
    return dict(zip(fields[::2], fields[1::2], strict=False))


def _with_env(env: Mapping[str, str], script: str) -> str:
    exports = "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in env.items())
    return exports + script


def _private_folder() -> str:
    return f"/run/.{secrets.token_hex(6)}"
