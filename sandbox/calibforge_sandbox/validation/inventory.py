"""All that a solver can read in a fresh sandbox, short of the base image's own software."""

import os
from dataclasses import dataclass
from functools import partial

from calibforge_sandbox.dockerfile import BASE_IMAGE, base_images, instructions
from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import MEGABYTE
from calibforge_sandbox.sandbox import Sandboxes
from calibforge_sandbox.shell import Shell
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.filesystem import (
    Listing,
    fetch,
    is_software,
    is_system,
    list_files,
    within,
)
from calibforge_sandbox.verifier.grading import Attempt

TASK_BYTES = 64 * MEGABYTE
SOFTWARE_BYTES = 16 * MEGABYTE
SOFTWARE_FILES = 2000
_SOFTWARE_FILE_BYTES = MEGABYTE // 2


@dataclass(frozen=True)
class Inventory:
    listing: Listing
    files: dict[str, bytes]
    unread: list[str]
    """The task's own files that were too many or too large."""
    variables: dict[str, bytes]
    workdir: str


async def take_inventory(sandboxes: Sandboxes, attempt: Attempt) -> Inventory:
    task, shell = attempt.task, attempt.shell
    listing = await list_files(shell, libraries=_may_touch_libraries(task))
    base = _base(task)
    known = await sandboxes.images.listing(base, partial(_fingerprints, sandboxes, base)) if base else ()
    # Outside system folders even the base is searched: a lab may have made it for this task.
    added = [
        path
        for path, stamp in listing.items()
        if stamp.size and not (is_system(path) and hash((path, stamp)) in known)
    ]
    own = sorted((path for path in added if not is_software(path)), key=lambda path: listing[path].size)
    # Packages keep their release dates. What the build wrote is newer, and what it copied has no date.
    software = sorted(
        (p for p in added if is_software(p) and listing[p].size <= _SOFTWARE_FILE_BYTES and p[-4:] != ".pyc"),
        key=lambda path: -(listing[path].modified or float("inf")),
    )
    wanted = within(own, listing, TASK_BYTES) + within(software, listing, SOFTWARE_BYTES, SOFTWARE_FILES)
    files = await fetch(shell, wanted, listing)
    unread = [path for path in own if path not in files]
    return Inventory(listing, files, unread, await _variables(shell), attempt.sandbox.workdir)


def _base(task: Task) -> str | None:
    if image := task.config.environment.docker_image:
        return image if image == BASE_IMAGE else None
    images = base_images(task.environment["Dockerfile"])
    return images[-1] if images and "$" not in images[-1] else None


def _may_touch_libraries(task: Task) -> bool:
    """Walking the library folders takes most of the time, and a few plain COPY steps cannot reach them."""
    if _base(task) != BASE_IMAGE:
        return True
    if task.config.environment.docker_image:
        return False
    return any(
        step.keyword in ("RUN", "ADD", "ENTRYPOINT")
        or any(sign in step.value for sign in ("usr", "lib", "$", ".."))
        or step.value.split()[-1:] == ["/"]
        for step in instructions(task.environment["Dockerfile"])
        if step.keyword != "FROM"
    )


async def _fingerprints(sandboxes: Sandboxes, image: str) -> frozenset[int]:
    try:
        async with sandboxes.open_draft(network=False, image=image) as sandbox:
            listing = await list_files(await sandbox.shell("root"), libraries=True)
    except TaskError:
        # The base has no shell until the Dockerfile adds one.
        return frozenset()
    return frozenset(map(hash, listing.items()))


async def _variables(shell: Shell) -> dict[str, bytes]:
    result = await shell.run(
        """for name in $(compgen -e); do printf '%s\\0' $name "${!name}"; done""", limit=MEGABYTE
    )
    fields = result.data.split(b"\0")
    return dict(zip(map(os.fsdecode, fields[::2]), fields[1::2], strict=False))
