"""A persistent shell over one open stream. The other half is `supervisor.sh`."""

import secrets
import shlex
import string
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

import anyio

from calibforge_sandbox.backend import STDOUT, Container, Stream
from calibforge_sandbox.errors import SandboxError

OUTPUT_LIMIT = 32_000
_MAX_STATE_BYTES = 1 << 20
_KILLED = 137
_TERM_GRACE_SECONDS = 1
_ANSWER_SECONDS = 10
_START_SECONDS = 120


@dataclass(frozen=True)
class Result:
    head: bytes
    tail: bytes
    omitted: int
    exit_code: int
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and not self.timed_out

    @property
    def data(self) -> bytes:
        """The exact output, provided that nothing was omitted."""
        return self.head + self.tail

    @property
    def output(self) -> str:
        gap = f"\n[... {self.omitted:,} bytes omitted ...]\n".encode() if self.omitted else b""
        return (self.head + gap + self.tail).decode(errors="replace").replace("\0", "\ufffd")


@dataclass
class _Exchange:
    """All that has come back for one request. Memory stays within `limit`."""

    id: bytes
    limit: int
    head: bytearray = field(default_factory=bytearray)
    tail: bytearray = field(default_factory=bytearray)
    omitted: int = 0
    records: dict[bytes, bytes] = field(default_factory=dict)
    control: bytearray = field(default_factory=bytearray)
    output_ended: bool = False

    def add_output(self, data: bytes) -> None:
        if self.output_ended:
            return
        # The id ends the output, and may be split across two reads.
        searched = max(0, len(self.tail) - len(self.id))
        self.tail += data
        if (end := self.tail.find(self.id, searched)) >= 0:
            del self.tail[end:]
            self.output_ended = True
        self.settle(hold_back=0 if self.output_ended else len(self.id))

    def settle(self, hold_back: int) -> None:
        moved = max(0, min(self.limit // 2 - len(self.head), len(self.tail) - hold_back))
        self.head += self.tail[:moved]
        dropped = max(0, len(self.tail) - moved - hold_back - (self.limit - self.limit // 2))
        self.omitted += dropped
        del self.tail[: moved + dropped]

    def add_control(self, data: bytes) -> None:
        *complete, rest = data.split(b"\0")
        for piece in complete:
            sender, _, record = bytes(self.control + piece).partition(b" ")
            kind, _, value = record.partition(b" ")
            if sender == self.id and len(self.control) < _MAX_STATE_BYTES:
                self.records[kind] = value
            self.control.clear()
        if len(self.control) < _MAX_STATE_BYTES:
            self.control += rest


@cache
def _supervisor() -> bytes:
    script = files(__package__).joinpath("supervisor.sh").read_text()
    variables = " ".join(f'"${{!{letter}@}}"' for letter in string.ascii_letters + "_")
    return script.replace("@VARIABLES@", variables).encode()


def quote(data: bytes) -> bytes:
    return b"'" + data.replace(b"'", b"'\\''") + b"'"


class Shell:
    """Runs one command at a time as one user. Nothing a command does can wedge it.

    Commands have no terminal and read EOF from stdin. Processes that they leave in the background
    live on. Every method raises SandboxError when the container or its engine is gone.
    """

    _stream: Stream

    def __init__(self, container: Container, user: str, workdir: str | None) -> None:
        self._container = container
        self._user = user
        self._enter_workdir = f"cd -- {shlex.quote(workdir)}\n".encode() if workdir else b""
        self._connection = AsyncExitStack()
        self._initial_state = self._state = b""
        self._needs_new_pipe = False
        self.own_groups: list[int] = []
        """The process groups that belong to the shell itself, not to any command."""

    async def open(self) -> None:
        await self.aclose()
        argv = [
            "bash",
            "-c",
            f'LC_ALL=C read -rN {len(_supervisor())} __cf_request; eval "$__cf_request"',
            "bash",
        ]
        self._stream = await self._connection.enter_async_context(self._container.exec(argv, self._user))
        await self._stream.send(_supervisor())
        hello = _Exchange(b"hello", 2000)
        with anyio.move_on_after(_START_SECONDS):
            while b"done" not in hello.records and await self._receive(hello):
                pass
        if b"done" not in hello.records:
            said = (hello.head + hello.tail + hello.control).decode(errors="replace").strip()
            raise SandboxError(
                f"the sandbox's shell did not start (the image needs bash 4.1 or later): {said}"
            )
        self.own_groups.append(int(hello.records[b"done"]))
        self._initial_state = hello.records[b"state"] + self._enter_workdir
        self._needs_new_pipe = False

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def run(
        self, command: str | bytes, timeout: float = 120, *, limit: int = OUTPUT_LIMIT, remember: bool = False
    ) -> Result:
        """Run `command`, keeping both ends of its output, `limit` bytes in all.

        With `remember`, it starts from the directory, variables and functions that the last such
        command left; otherwise from the image's. After a timeout its processes are dead.
        """
        script = command if isinstance(command, bytes) else command.encode(errors="replace")
        exchange = _Exchange(secrets.token_hex(12).encode(), limit)
        request = b'__cf_id=%s __cf_remember=%s __cf_state=%s __cf_command=%s; eval "$__cf_launch"' % (
            exchange.id,
            b"1" * remember,
            quote((remember and self._state) or self._initial_state),
            quote(script.replace(b"\0", b"")),
        )
        with anyio.move_on_after(timeout) as deadline:
            await self._launch(request, exchange)
        if b"done" not in exchange.records or not exchange.output_ended:
            await self._abort(exchange)
        if remember:
            self._state = exchange.records.get(b"state", self._state)
        code, _, left = exchange.records.get(b"done", b"").partition(b" ")
        self._needs_new_pipe |= bool(left)
        exchange.settle(hold_back=0)
        return Result(
            bytes(exchange.head),
            bytes(exchange.tail),
            exchange.omitted,
            int(code) if code.isdigit() else _KILLED,
            deadline.cancelled_caught,
        )

    async def _launch(self, request: bytes, exchange: _Exchange) -> None:
        new_pipe = b'eval "$__cf_new_pipe"; ' * self._needs_new_pipe
        self._needs_new_pipe = False
        await self._request(new_pipe + request)
        if not await self._collect(exchange) and not exchange.records:
            # Something killed the shell while it was idle, so this command has not run yet.
            await self.open()
            await self._request(request)
            await self._collect(exchange)

    async def _abort(self, exchange: _Exchange) -> None:
        """End a command that overran or lost its shell, and leave a working shell behind."""
        with anyio.move_on_after(_TERM_GRACE_SECONDS):
            await self._signal(exchange, "TERM")
            await self._collect(exchange)
        with anyio.move_on_after(_ANSWER_SECONDS):
            await self._signal(exchange, "KILL")
            if await self._collect(exchange) and await self._acknowledged():
                return
        await self.open()
        await self._signal(exchange, "KILL")

    async def _signal(self, exchange: _Exchange, name: str) -> None:
        if (group := exchange.records.get(b"started", b"")).isdigit():
            forget = b"__cf_marked= " * (name == "TERM")
            await self._request(
                b'%s__cf_group=%s __cf_signal_name=%s; eval "$__cf_signal"' % (forget, group, name.encode())
            )

    async def _acknowledged(self) -> bool:
        """Wait until the supervisor has worked through every request so far."""
        ping = _Exchange(secrets.token_hex(12).encode(), 0, output_ended=True)
        await self._request(b'printf "\\0%s done \\0" >&200' % ping.id)
        return await self._collect(ping)

    async def _request(self, script: bytes) -> None:
        await self._stream.send(b"%d\n%s" % (len(script), script))

    async def _collect(self, exchange: _Exchange) -> bool:
        """Read until the command is over. False means that the shell was killed first."""
        while not (exchange.output_ended and b"done" in exchange.records):
            if not await self._receive(exchange):
                return False
        return True

    async def _receive(self, exchange: _Exchange) -> bool:
        if (message := await self._stream.receive()) is None:
            return False
        channel, data = message
        if channel == STDOUT:
            exchange.add_output(data)
        else:
            exchange.add_control(data)
        if exchange.omitted:
            # A flood must not starve the other sandboxes on this event loop.
            await anyio.lowlevel.checkpoint()
        return True
