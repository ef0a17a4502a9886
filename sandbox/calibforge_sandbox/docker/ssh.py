"""An engine's socket on another machine, reached through the user's own `ssh` and its configuration.

The socket is forwarded. aiodocker and the docker CLI would open a session for each connection, and sshd
allows ten sessions, where each open shell needs a connection.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import anyio
from aiohttp.connector import Connection
from anyio.abc import Process

from calibforge_sandbox.errors import EngineUnavailable

_READY = "calibforge-ready"
_OPTIONS = (
    *("BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=10", "ServerAliveCountMax=3"),
    *("ExitOnForwardFailure=yes", "StreamLocalBindUnlink=yes", "ControlPath=none", "ForwardAgent=no"),
)


def ssh_command(address: str, local_socket: Path) -> list[str]:
    """For `ssh://[USER@]HOST[:PORT][/SOCKET]`. Raises ValueError."""
    url = urlsplit(address)
    if not url.hostname or url.password:
        raise ValueError("an ssh address is ssh://[USER@]HOST[:PORT][/SOCKET], with no password")
    return [
        "ssh",
        "-T",
        *(f"-o{option}" for option in _OPTIONS),
        f"-L{local_socket}:{url.path.rstrip('/') or '/var/run/docker.sock'}",
        "--",
        f"ssh://{url.netloc}",
        # `cat` ends with our end of its pipe, so the tunnel cannot outlive this process.
        f"echo {_READY}; exec cat",
    ]


class SshConnector(aiohttp.UnixConnector):
    """Opens the tunnel when a connection needs it, and so again after it has dropped."""

    def __init__(self, address: str, folder: Path) -> None:
        self._command = ssh_command(address, folder / "engine.sock")
        self._log = folder / "ssh.log"
        self._ssh: Process | None = None
        self._opening = anyio.Lock()
        super().__init__(str(folder / "engine.sock"))

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        tunnel = await self._tunnel()
        try:
            return await super().connect(*arguments, **options)
        except aiohttp.ClientConnectorError as error:
            if not isinstance(error.os_error, ConnectionRefusedError | FileNotFoundError):
                raise
        # The socket closes a moment before the end of ssh is reported.
        await self._tunnel(dropped=tunnel)
        return await super().connect(*arguments, **options)

    async def _tunnel(self, dropped: Process | None = None) -> Process | None:
        async with self._opening:
            if not self._ssh or self._ssh is dropped or self._ssh.returncode is not None:
                await self._open_tunnel()
            return self._ssh

    @property
    def complaints(self) -> str:
        return self._log.read_text(errors="replace").strip()[-500:] if self._log.exists() else ""

    async def close_tunnel(self) -> None:
        if ssh := self._ssh:
            self._ssh = None
            with suppress(ProcessLookupError):
                ssh.terminate()
            with anyio.CancelScope(shield=True):
                await ssh.aclose()

    async def _open_tunnel(self) -> None:
        await self.close_tunnel()
        try:
            with self._log.open("wb") as log:
                # In a session of its own, so that Ctrl-C leaves it up for removing the containers.
                self._ssh = await anyio.open_process(self._command, stderr=log, start_new_session=True)
        except OSError as error:
            raise EngineUnavailable(f"an ssh:// engine needs the ssh program: {error}") from error
        assert self._ssh.stdout
        try:
            said = b""
            async for chunk in self._ssh.stdout:
                if _READY.encode() in (said := said + chunk):
                    return
            raise EngineUnavailable(f"ssh failed: {self.complaints}")
        except BaseException:
            await self.close_tunnel()
            raise
