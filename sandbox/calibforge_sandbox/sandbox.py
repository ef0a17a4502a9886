"""A task's running environment, and the pool that hands them out."""

import itertools
import os
import re
import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

import anyio

from calibforge_sandbox.backend import Backend, Container, ContainerSpec, Image, open_backend
from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.errors import SandboxError, TaskError
from calibforge_sandbox.files import Files, under
from calibforge_sandbox.images import ImageCache
from calibforge_sandbox.settings import SandboxSettings
from calibforge_sandbox.shell import Shell
from calibforge_sandbox.task import Task
from calibforge_sandbox.task_config import HOST_VARIABLE, Environment, Healthcheck, NetworkMode
from calibforge_sandbox.transfer import upload


class Sandbox:
    """One container, with a shell for each user that works in it."""

    def __init__(self, container: Container, spec: ContainerSpec, workdir: str | None, stack: AsyncExitStack):
        self.image = spec.image
        self.workdir = workdir or spec.image.workdir or "/"
        self._container = container
        self._network = spec.network
        self._stack = stack
        self._shells: dict[str, Shell] = {}

    async def shell(self, user: str | None = None) -> Shell:
        """The shell of `user`, or of the image's own user."""
        user = user or self.image.user
        user = "0" if user in ("", "root", "0:0", "root:root") else user
        if user not in self._shells:
            shell = Shell(self._container, user, self.workdir)
            self._stack.push_async_callback(shell.aclose)
            await shell.open()
            self._shells[user] = shell
        return self._shells[user]

    @property
    def shell_groups(self) -> list[int]:
        return [group for shell in self._shells.values() for group in shell.own_groups]

    async def use_network(self, mode: NetworkMode) -> None:
        if self._network != (mode == "public"):
            self._network = not self._network
            await self._container.set_network(self._network)


class Sandboxes:
    """Starts sandboxes within the configured limits. Raises TaskError or SandboxError."""

    def __init__(self, backend: Backend, settings: SandboxSettings) -> None:
        self.backend = backend
        self.settings = settings
        self.images = ImageCache(backend, settings)
        self._slots = anyio.Semaphore(settings.containers)

    @asynccontextmanager
    async def open(self, task: Task, *, queue: bool = True) -> AsyncIterator[Sandbox]:
        """A fresh copy of the task's environment, with no tests and no solution in it.

        Without `queue` it takes no slot: for a caller that keeps it open while waiting on other sandboxes.
        """
        config = task.config
        phases = [
            config.agent.network_mode,
            None if config.verifier.separate else config.verifier.network_mode,
        ]
        image = await self.images.get(task.name, config.environment, task.environment)
        async with AsyncExitStack() as stack:
            if queue:
                await stack.enter_async_context(self._slots)
            sandbox = await self._start(
                stack, image, config.environment, phases, _loose_files(task), config.verifier.separate
            )
            await sandbox.use_network(config.agent.network_mode or config.environment.network_mode)
            yield sandbox

    @asynccontextmanager
    async def open_verifier(self, task: Task) -> AsyncIterator[Sandbox]:
        """The container of a separate verifier. It runs in the slot of the rollout that it grades."""
        verifier = task.config.verifier
        environment = verifier.environment or task.config.environment
        if task.verifier_has_own_image:
            source = verifier.environment or environment.model_copy(update={"docker_image": None})
            image = await self.images.get(task.name, source, under(task.files, "tests"))
        else:
            image = await self.images.get(task.name, task.config.environment, task.environment)
        environment = environment.model_copy(update={"network_mode": task.config.verifier_network})
        loose_files = {} if task.verifier_has_own_image else _loose_files(task)
        async with AsyncExitStack() as stack:
            yield await self._start(stack, image, environment, [], loose_files)

    @asynccontextmanager
    async def open_draft(
        self, *, network: bool = True, image: str = BASE_IMAGE, waits_for_others: bool = False
    ) -> AsyncIterator[Sandbox]:
        """A workbench on a bare image. It takes no slot, as its user waits for others."""
        environment = Environment(docker_image=image, network_mode="public" if network else "no-network")
        async with AsyncExitStack() as stack:
            yield await self._start(
                stack, await self.images.get("", environment, {}), environment, [], {}, waits_for_others
            )

    def resolve_env(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Expand `${VAR}` and `${VAR:-default}`, reading only the host variables that the config allows."""
        resolved = dict(variables)
        for name, value in variables.items():
            if reference := HOST_VARIABLE.fullmatch(value):
                variable, default = reference.groups()
                allowed = variable in self.settings.allow_env
                if (found := os.environ.get(variable, default) if allowed else default) is None:
                    remedy = "is not set" if allowed else "is not listed in sandbox.allow_env"
                    raise TaskError(f"task.toml reads the host variable {variable}, which {remedy}")
                resolved[name] = found
        return resolved

    async def _start(
        self,
        stack: AsyncExitStack,
        image: Image,
        environment: Environment,
        phases: list[NetworkMode | None],
        workdir_files: Files,
        waits_for_others: bool = False,
    ) -> Sandbox:
        spec = ContainerSpec(
            image,
            cpus=environment.cpus or self.settings.cpus,
            memory_mb=environment.memory_mb or self.settings.memory_mb,
            processes=self.settings.processes,
            env=self.resolve_env(environment.env),
            network=environment.network_mode == "public",
            network_changes=any(mode not in (None, environment.network_mode) for mode in phases),
            waits_for_others=waits_for_others,
        )
        try:
            container = await stack.enter_async_context(self.backend.start(spec))
        except SandboxError as error:
            self.images.forget(image)
            if re.search(r"executable file .*not found|unable to find user", str(error)):
                raise TaskError(f"the environment does not start (it needs bash): {error}") from error
            raise
        sandbox = Sandbox(container, spec, environment.workdir, stack)
        root = await sandbox.shell("root")
        await root.run(
            f"mkdir -p -m 777 /logs/{{agent,verifier,artifacts}}; mkdir -p {shlex.quote(sandbox.workdir)}"
        )
        if workdir_files:
            await upload(root, workdir_files, sandbox.workdir)
        if environment.healthcheck:
            await _await_health(await sandbox.shell(), environment.healthcheck)
        return sandbox


def _loose_files(task: Task) -> Files:
    """Harbor copies an environment folder that has no Dockerfile into the working directory."""
    return {} if "Dockerfile" in task.environment else task.environment


async def _await_health(shell: Shell, check: Healthcheck) -> None:
    """Wait as long as Harbor would, but look more often: most services are up within moments."""
    patience = check.start_period_sec + (check.retries - 1) * check.interval_sec
    deadline = anyio.current_time() + patience
    for attempt in itertools.count(1):
        if (result := await shell.run(check.command, check.timeout_sec)).ok:
            return
        if attempt >= check.retries and anyio.current_time() >= deadline:
            raise TaskError(f"the healthcheck `{check.command}` keeps failing: {result.output[-1000:]}")
        await anyio.sleep(min(check.interval_sec, 0.1 * attempt))


@asynccontextmanager
async def open_sandboxes(settings: SandboxSettings, owner: str) -> AsyncIterator[Sandboxes]:
    """`owner` labels all that is created, so that a sweep touches nobody else's containers."""
    async with open_backend(settings, owner) as backend:
        yield Sandboxes(backend, settings)
