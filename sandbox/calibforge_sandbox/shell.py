"""A persistent shell over one open stream. The other half is `supervisor.sh`."""

import re
import secrets
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

import anyio

from calibforge_sandbox.backend import STDOUT, Container, Stream
from calibforge_sandbox.errors import SandboxError

OUTPUT_LIMIT = 32_000
_MAX_RECORD_BYTES = 1 << 20
_KILLED = 137
_TERM_GRACE_SECONDS = 1
_ANSWER_SECONDS = 5
_START_SECONDS = 120
_RESTARTS = 3
_CLEARED = b"[The process table was full, so all background processes were killed.]\n"
# Complaints of the container runtime, other than about files that a command could have damaged.
_RUNTIME_TROUBLE = re.compile(r"\A(?!.*(bash|find user)).*(OCI runtime|crun|runc)", re.DOTALL)


class _NoShell(SandboxError):
    """The container runs, but bash does not run in it."""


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

    limit: int
    id: bytes = field(default_factory=lambda: secrets.token_hex(12).encode())
    head: bytearray = field(default_factory=bytearray)
    tail: bytearray = field(default_factory=bytearray)
    omitted: int = 0
    records: dict[bytes, bytes] = field(default_factory=dict)
    control: bytearray = field(default_factory=bytearray)
    output_ended: bool = False

    @property
    def over(self) -> bool:
        done = self.records.get(b"done")
        return done is not None and (self.output_ended or done.endswith(b"lost"))

    @property
    def group(self) -> int | None:
        """The command's process group, once it has started."""
        number = self.records.get(b"started", b"").partition(b" ")[0]
        return int(number) if number.isdigit() else None

    def add_output(self, data: bytes) -> None:
        if self.output_ended:
            return
        # No variable can hold a NUL, so listing them cannot print the mark. It may be split across reads.
        mark = b"\0" + self.id
        searched = max(0, len(self.tail) - len(mark))
        self.tail += data
        if (end := self.tail.find(mark, searched)) >= 0:
            del self.tail[end:]
            self.output_ended = True
        self.settle(hold_back=0 if self.output_ended else len(mark))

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
            if sender == self.id and len(self.control) < _MAX_RECORD_BYTES:
                self.records[kind] = value
            self.control.clear()
        if len(self.control) < _MAX_RECORD_BYTES:
            self.control += rest


@cache
def _supervisor() -> bytes:
    script = files(__package__).joinpath("supervisor.sh").read_text()
    return re.sub(r"(?m)^ +|^#.*", "", script).encode()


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
        self._workdir = workdir or ""
        self._state_name = f"shell-{secrets.token_hex(4)}"
        self._connection = AsyncExitStack()
        self._turn = anyio.Lock(fast_acquire=True)
        self._needs_new_pipe = False
        self.own_groups: list[int] = []
        """The process groups that belong to the shell itself, not to any command."""
        self.left_running: dict[int, bytes] = {}
        """The remembered commands that left processes behind, by process group."""
        self.longest_overrun = 0.0
        """The longest time limit, in seconds, that a command has run into."""
        self.wrecked = False
        """Whether commands have damaged the sandbox so badly that bash no longer starts."""

    async def open(self) -> None:
        await self.aclose()
        bootstrap = f'LC_ALL=C read -rN {len(_supervisor())} __cf_request; eval "$__cf_request"'
        arguments = [self._state_name, "restarted" if self.own_groups else "", self._workdir]
        self._stream = await self._connection.enter_async_context(
            self._container.exec(["bash", "-c", bootstrap, "bash", *arguments], self._user)
        )
        await self._stream.send(_supervisor())
        hello = _Exchange(2000, b"hello")
        with anyio.move_on_after(_START_SECONDS) as wait:
            while b"done" not in hello.records and await self._receive(hello):
                pass
        if b"done" not in hello.records:
            said = (hello.head + hello.tail + hello.control).decode(errors="replace").strip()
            kind = SandboxError if wait.cancelled_caught or _RUNTIME_TROUBLE.search(said) else _NoShell
            raise kind(f"the sandbox's shell did not start (the image needs bash 4.1 or later): {said}")
        self.own_groups.append(int(hello.records[b"done"]))
        self._needs_new_pipe = self.wrecked = False

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def run(
        self, command: str | bytes, timeout: float = 120, *, limit: int = OUTPUT_LIMIT, remember: bool = False
    ) -> Result:
        """Run `command`, keeping both ends of its output, `limit` bytes in all.

        With `remember`, it starts from the directory, variables and functions that the last such
        command left; otherwise from the image's. After a timeout or cancellation its processes are dead.
        """
        script = command if isinstance(command, bytes) else command.encode(errors="replace")
        exchange = _Exchange(limit)
        request = b'__cf_id=%s __cf_remember=%s __cf_command=%s; eval "$__cf_launch"' % (
            exchange.id,
            b"1" * remember,
            quote(script.replace(b"\0", b"")),
        )
        async with self._turn:
            try:
                timed_out = await self._execute(request, exchange, timeout)
            except anyio.get_cancelled_exc_class():
                with anyio.move_on_after(3 * _ANSWER_SECONDS, shield=True), suppress(SandboxError):
                    await self._kill(exchange)
                raise
            except _NoShell as error:
                self.wrecked = True
                return Result(str(error).encode(), b"", 0, 127)
        code, *remarks = exchange.records.get(b"done", b"").split(b" ")
        self._needs_new_pipe |= bool(remarks)
        self.longest_overrun = max(self.longest_overrun, timeout * timed_out)
        if remember and remarks and (group := exchange.group):
            self.left_running[group] = script
        exchange.settle(hold_back=0)
        notice = _CLEARED if remember and b"cleared" in exchange.records else b""
        exit_code = int(code) if code.isdigit() else _KILLED
        return Result(notice + exchange.head, bytes(exchange.tail), exchange.omitted, exit_code, timed_out)

    async def _execute(self, request: bytes, exchange: _Exchange, timeout: float) -> bool:
        """True if the command overran."""
        if self.wrecked:
            await self._restart()
        with anyio.move_on_after(timeout) as deadline:
            if self._needs_new_pipe:
                self._needs_new_pipe = False
                await self._acknowledged(after=b'eval "$__cf_new_pipe"')
            await self._request(request)
            if not await self._collect(exchange) and not exchange.records:
                # Something killed the shell while it was idle, so this command has not run yet.
                await self._restart()
                await self._request(request)
                await self._collect(exchange)
        if not exchange.over:
            with anyio.move_on_after(_TERM_GRACE_SECONDS):
                await self._signal(exchange, b"TERM")
                await self._collect(exchange)
            await self._kill(exchange)
        return deadline.cancelled_caught

    async def _kill(self, exchange: _Exchange) -> None:
        """End a command for certain, and leave a working shell behind."""
        self._needs_new_pipe = True
        with anyio.move_on_after(_ANSWER_SECONDS):
            while not exchange.group and not exchange.over and await self._receive(exchange):
                pass
            await self._signal(exchange, b"KILL")
            if await self._collect(exchange) and await self._acknowledged():
                return
        await self._restart()
        await self._signal(exchange, b"KILL")
        with anyio.move_on_after(_ANSWER_SECONDS):
            await self._acknowledged()

    async def _restart(self) -> None:
        # A container on its way out also fails to start bash. By the last try its engine says so.
        for tries_left in reversed(range(_RESTARTS)):
            try:
                await self.open()
                break
            except _NoShell:
                if not tries_left:
                    raise
                await anyio.sleep(0.5)
        # The old supervisor may only be stopped. Its group holds the readers of services' output.
        await self._request(b"kill -9 %d; kill -CONT -- -%d" % (self.own_groups[-2], self.own_groups[-2]))

    async def _signal(self, exchange: _Exchange, name: bytes) -> None:
        if exchange.group:
            before = exchange.records[b"started"].partition(b" ")[2]
            await self._request(
                b'__cf_group=%d __cf_before=%s __cf_signal_name=%s; eval "$__cf_signal"'
                % (exchange.group, quote(before), name)
            )

    async def _acknowledged(self, after: bytes = b":") -> bool:
        """Wait until the supervisor has worked through every request so far, and discard the output till then."""
        ping = _Exchange(0)
        answer = b'printf "\\0%s" $__cf_ping; printf "\\0%s done \\0" $__cf_ping >&200'
        await self._request(b"%s; __cf_ping=%s; %s" % (after, ping.id, answer))
        return await self._collect(ping)

    async def _request(self, script: bytes) -> None:
        await self._stream.send(b"%d\n%s" % (len(script), script))

    async def _collect(self, exchange: _Exchange) -> bool:
        """Read until the command is over. False means that the shell was killed first."""
        while not exchange.over:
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
