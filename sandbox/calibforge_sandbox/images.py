"""Each distinct environment is built once, and removed when no task holds it any more."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable

import anyio

from calibforge_sandbox.backend import Backend, Image
from calibforge_sandbox.dockerfile import build_context, check_portable, mirrored, with_mirrors
from calibforge_sandbox.files import Files, digest, under
from calibforge_sandbox.settings import SandboxSettings
from calibforge_sandbox.task import Task
from calibforge_sandbox.task_config import Environment

_MAX_LISTINGS = 16


class ImageCache:
    """Images are held under the name of the task that first asked for them, until `release`."""

    def __init__(self, backend: Backend, settings: SandboxSettings) -> None:
        self._backend = backend
        self._mirrors = settings.image_mirrors
        self._builds = anyio.Semaphore(settings.builds)
        self._images: dict[str, Image] = {}
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._holders: defaultdict[str, set[str]] = defaultdict(set)
        self._listings: dict[str, frozenset[int]] = {}
        self._listing_lock = anyio.Lock()

    async def get(self, holder: str, environment: Environment, folder: Files) -> Image:
        """The image that `environment` names, or else the one that `folder` builds."""
        key = environment.docker_image or digest(folder)
        self._holders[key].add(holder)
        async with self._locks[key]:
            if key not in self._images:
                self._images[key] = await self._make(key, environment, folder)
            return self._images[key]

    async def _make(self, key: str, environment: Environment, folder: Files) -> Image:
        if environment.docker_image:
            return await self._backend.pull(mirrored(environment.docker_image, self._mirrors))
        context = build_context(folder)
        check_portable(context["Dockerfile"])
        context["Dockerfile"] = with_mirrors(context["Dockerfile"], self._mirrors)
        async with self._builds:
            return await self._backend.build(key, context, environment.build_timeout_sec)

    async def listing(self, name: str, make: Callable[[], Awaitable[frozenset[int]]]) -> frozenset[int]:
        """A fingerprint of each file in a base image. It is made once, as many tasks share a base."""
        async with self._listing_lock:
            if name not in self._listings:
                if len(self._listings) >= _MAX_LISTINGS:
                    del self._listings[next(iter(self._listings))]
                self._listings[name] = await make()
            return self._listings[name]

    def forget(self, image: Image) -> None:
        """Look again next time: someone may have pruned it."""
        self._images = {key: known for key, known in self._images.items() if known != image}

    async def release(self, holder: str, keep: Task | None = None) -> None:
        """Let go of the holder's images, except those that `keep` needs."""
        kept = _keys(keep) if keep else set()
        for key in [key for key, holders in self._holders.items() if holder in holders and key not in kept]:
            async with self._locks[key]:
                self._holders[key].discard(holder)
                if not self._holders[key]:
                    self._images.pop(key, None)
                    await self._backend.remove(key)
            if not self._holders[key] and not self._locks[key].locked():
                del self._holders[key], self._locks[key]

    async def sweep(self, keep: Iterable[Task] = ()) -> None:
        """Remove all that this owner left behind, except the images of `keep`. No sandbox may be open."""
        self._images.clear()
        self._holders.clear()
        for task in keep:
            for key in _keys(task):
                self._holders[key].add(task.name)
        await self._backend.sweep(list(self._holders))


def _keys(task: Task) -> set[str]:
    keys = {task.config.environment.docker_image or digest(task.environment)}
    return keys | {digest(under(task.files, "tests"))} if task.verifier_has_own_image else keys
