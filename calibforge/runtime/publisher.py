"""Keeps RUN_DIR/tasks in step with the log."""

import shutil
from collections.abc import Iterable

import anyio

from calibforge.datasets.task_folder import load_candidate, task_files
from calibforge.log.reader import LogReader
from calibforge.runtime.pauses import Pauses
from calibforge_sandbox.dockerfile import base_dockerfile
from calibforge_sandbox.files import write_folder

_RETRY_SECONDS = 5


class Publisher:
    def __init__(self, reader: LogReader, pauses: Pauses) -> None:
        self._reader = reader
        self._pauses = pauses
        self._tasks = reader.folder.tasks
        self._scratch = reader.folder.cache / "partial-tasks"
        recipe = reader.folder.path / "base-image/Dockerfile"
        shutil.rmtree(self._scratch, ignore_errors=True)
        for folder in (self._scratch, self._tasks, recipe.parent):
            folder.mkdir(parents=True, exist_ok=True)
        recipe.write_bytes(base_dockerfile().data)

    async def publish(self, retained: Iterable[str]) -> None:
        """Write each task that has no folder yet. What cannot be written is still owed after a restart."""
        for candidate in retained:
            while not (self._tasks / candidate).exists():
                try:
                    await anyio.to_thread.run_sync(self._write, candidate)
                except OSError as error:
                    self._pauses.pause("engine", f"cannot write the task {candidate}: {error}")
                    if self._pauses.draining:
                        return
                    await anyio.sleep(_RETRY_SECONDS)

    def _write(self, candidate: str) -> None:
        self._scratch.mkdir(parents=True, exist_ok=True)
        files = task_files(self._reader, load_candidate(self._reader, candidate))
        write_folder(files, self._tasks / candidate, self._scratch)
