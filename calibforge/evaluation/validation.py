"""Validating any number of task folders, a few at a time."""

import secrets
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import anyio

from calibforge.runtime.signals import handle_signals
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
    """A signal leaves the remaining folders unreported. It always cleans up, as no later run knows this owner."""
    pending = deque(folders)

    async def work() -> None:
        while pending:
            folder = pending.popleft()
            report(folder, await _check(sandboxes, folder, own=own, repeats=repeats))

    async with (
        open_sandboxes(settings, f"validate-{secrets.token_hex(4)}") as sandboxes,
        anyio.create_task_group() as helpers,
    ):
        try:
            async with anyio.create_task_group() as group:
                helpers.start_soon(handle_signals, pending.clear, group.cancel_scope)
                await sandboxes.backend.check()
                for _ in range(min(workers, len(folders))):
                    group.start_soon(work)
        finally:
            with anyio.move_on_after(120, shield=True), suppress(SandboxError):
                await sandboxes.images.sweep()
        helpers.cancel_scope.cancel()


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
