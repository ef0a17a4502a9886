"""What the actors share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import anyio

from calibforge.config import Config
from calibforge.log.bus import Bus
from calibforge.log.events import Drafted
from calibforge.log.reader import LogReader
from calibforge.novelty.guard import NoveltyGuard
from calibforge.rounds.state import Candidate
from calibforge_agents.provider.model import Model
from calibforge_sandbox.files import digest
from calibforge_sandbox.sandbox import Sandboxes
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.findings import Validation
from calibforge_sandbox.validation.validate import validate


@dataclass(frozen=True)
class Workshop:
    config: Config
    bus: Bus
    reader: LogReader
    sandboxes: Sandboxes
    models: Mapping[str, Model]
    novelty: NoveltyGuard
    _tasks: WeakValueDictionary[tuple[str, int], Task] = field(default_factory=WeakValueDictionary)
    _validated: dict[str, tuple[str, Validation]] = field(default_factory=dict)

    async def task(self, draft: Drafted) -> Task:
        """A round's jobs share one copy, which goes when the last of them ends."""
        key = (draft.candidate, draft.revision)
        if not (task := self._tasks.get(key)):
            files = await anyio.to_thread.run_sync(self.reader.files, draft.files)
            task = self._tasks.setdefault(key, Task(draft.candidate, files))
        return task

    async def validate(self, state: Candidate, task: Task) -> Validation:
        """What the author has just validated is not run again on submission, nor until a flaky test passes."""
        content = digest(task.files)
        if self._validated.get(state.id, ("", None))[0] != content:
            repeats = self.config.validation.repeats
            self._validated[state.id] = (
                content,
                await validate(self.sandboxes, task, own=not state.imported, repeats=repeats),
            )
        return self._validated[state.id][1]

    async def release(self, state: Candidate) -> None:
        """Let go of all that a finished candidate held."""
        self._validated.pop(state.id, None)
        if state.discarded:
            self.novelty.withdraw(state.id)
        await self.sandboxes.images.release(state.id)
