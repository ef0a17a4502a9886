"""Validating any number of task folders, a few at a time."""

import secrets
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import anyio

from calibforge_sandbox.errors import EngineUnavailable, SandboxError, TaskError
from calibforge_sandbox.sandbox import Sandboxes, open_sandboxes
from calibforge_sandbox.settings import SandboxSettings
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.findings import Finding, Validation
from calibforge_sandbox.validation.validate import validate

Result = Validation | SandboxError


async def validate_folders(
    folders: list[Path],
    settings: SandboxSettings,
    workers: int,
    report: Callable[[Path, Result], None],
    *,
    own: bool,
    repeats: int,
) -> None:
    async def check(sandboxes: Sandboxes, folder: Path) -> None:
        report(folder, await _check(sandboxes, folder, own=own, repeats=repeats))

    await _for_each(folders, check, settings, workers)


async def _for_each(
    folders: list[Path],
    job: Callable[[Sandboxes, Path], Awaitable[None]],
    settings: SandboxSettings,
    workers: int,
) -> None:
    """Stops at a signal. It cleans up on every way out, as no later run knows this owner."""
    pending = iter(folders)

    async def work() -> None:
        for folder in pending:
            await job(sandboxes, folder)

    async def stop_at_a_signal() -> None:
        await anext(signals)
        outer.cancel_scope.cancel()

    async with open_sandboxes(settings, f"validate-{secrets.token_hex(4)}") as sandboxes:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            try:
                async with anyio.create_task_group() as outer:
                    outer.start_soon(stop_at_a_signal)
                    await sandboxes.backend.check()
                    async with anyio.create_task_group() as group:
                        for _ in range(min(workers, len(folders))):
                            group.start_soon(work)
                    outer.cancel_scope.cancel()
            finally:
                with anyio.move_on_after(120, shield=True), suppress(SandboxError):
                    await sandboxes.images.sweep()


async def _check(sandboxes: Sandboxes, folder: Path, *, own: bool, repeats: int) -> Result:
    """Only a lost engine stops the batch."""
    try:
        # Images are held by name, and two folders may share one.
        task = await anyio.to_thread.run_sync(lambda: replace(Task.load(folder), name=str(folder)))
    except TaskError as error:
        return Validation(findings=(Finding(check="structure", message=str(error)),))
    result: Result
    try:
        result = await validate(sandboxes, task, own=own, repeats=repeats)
    except EngineUnavailable:
        raise
    except SandboxError as error:
        await sandboxes.backend.check()
        result = error
    await sandboxes.images.release(task.name)
    return result
