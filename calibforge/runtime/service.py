"""Starting and ending the daemon."""

from collections.abc import Callable
from importlib.metadata import version

import anyio

from calibforge.actors.workshop import Workshop
from calibforge.config import Config
from calibforge.errors import UsageError
from calibforge.log import events as ev
from calibforge.log.folder import RunFolder
from calibforge.monitoring.metrics import serve_metrics
from calibforge.novelty.guard import NoveltyGuard
from calibforge.runtime import inbox
from calibforge.runtime.daemon import Daemon, Plan
from calibforge.runtime.ledger import Ledger
from calibforge.runtime.pauses import Pauses
from calibforge.runtime.policy import policy_for
from calibforge.runtime.runner import Runner
from calibforge.runtime.session import Session, open_session
from calibforge.runtime.signals import handle_signals
from calibforge.runtime.watchdog import Watchdog
from calibforge_agents.provider.model import open_models
from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.errors import SandboxError

_INBOX_SECONDS = 0.1


async def serve(
    config: Config, folder: RunFolder, plan: Plan, on_record: Callable[[ev.Record], None]
) -> ev.RunStopped:
    """Run the daemon until it has a reason to stop, and return that."""
    async with open_session(folder, config.sandbox) as session:
        _require_same_kind_of_run(session, plan)
        inbox.prepare_inbox(folder)
        inbox.drop_orders(folder)
        novelty = NoveltyGuard(config.novelty, session.reader)
        await session.sandboxes.backend.pull(BASE_IMAGE)
        session.bus.subscribe(on_record)
        pauses = Pauses(session.bus)
        with novelty, serve_metrics(config.metrics, folder):
            async with open_models(config.models_in_use(), pauses) as models:
                shop = Workshop(config, session.bus, session.reader, session.sandboxes, models, novelty)
                stopped = await _run(shop, pauses, plan)
        await session.bus.publish(stopped)
        return stopped


async def _run(shop: Workshop, pauses: Pauses, plan: Plan) -> ev.RunStopped:
    config, folder = shop.config, shop.reader.folder
    watchdog = Watchdog(shop.sandboxes, folder, pauses)
    runner = Runner(shop.bus, pauses, Ledger(shop.reader, config.limits), watchdog.engine_is_to_blame)
    policy = policy_for(config)
    stopped = signalled = ev.RunStopped(reason="signal")
    async with anyio.create_task_group() as helpers:
        async with anyio.create_task_group() as jobs:
            daemon = Daemon(shop, runner, policy, plan, jobs)
            helpers.start_soon(handle_signals, lambda: daemon.stop(signalled), jobs.cancel_scope)
            await shop.bus.publish(_started(config, policy, plan))
            await daemon.recover()
            await shop.sandboxes.backend.require_isolation()
            await _serve_requests(daemon, pauses, folder)
            helpers.start_soon(watchdog.watch)
            helpers.start_soon(_watch_inbox, daemon, pauses, folder)
            stopped = await daemon.run()
        try:
            await daemon.sweep()
        except SandboxError as error:
            stopped = stopped.model_copy(update={"detail": f"clean-up waits for the next start: {error}"})
        helpers.cancel_scope.cancel()
    return stopped


async def _watch_inbox(daemon: Daemon, pauses: Pauses, folder: RunFolder) -> None:
    while True:
        await anyio.sleep(_INBOX_SECONDS)
        await _serve_requests(daemon, pauses, folder)


async def _serve_requests(daemon: Daemon, pauses: Pauses, folder: RunFolder) -> None:
    for path, request in inbox.waiting(folder):
        if request.clue:
            await daemon.add(request.clue)
        elif request.action == "pause":
            pauses.pause("user", "`calibforge pause`; `calibforge resume` ends it")
        elif request.action == "resume":
            pauses.resume("user")
        elif request.action == "stop":
            daemon.stop(ev.RunStopped(reason="stop"))
        path.unlink(missing_ok=True)


def _require_same_kind_of_run(session: Session, plan: Plan) -> None:
    if not (earlier := session.reader.latest(ev.RunStarted)):
        return
    if earlier.command == "eval" or earlier.demo != plan.demo:
        holds = (
            "an evaluation" if earlier.command == "eval" else "demo data" if earlier.demo else "a real run"
        )
        raise UsageError(f"{session.reader.folder.path} holds {holds}; choose another --dir")


def _started(config: Config, policy: ev.Policy, plan: Plan) -> ev.RunStarted:
    limits = config.limits
    return ev.RunStarted(
        command="calibrate" if plan.imports else "run",
        version=version("calibforge"),
        demo=plan.demo,
        target=plan.target,
        budget_usd=limits.run_usd,
        daily_usd=limits.daily_usd if limits.daily_usd < float("inf") else None,
        policy=policy,
        models=tuple(config.models_in_use()),
        mix=config.clues.mix,
        benchmarks=tuple(path.name for path in config.novelty.benchmarks),
    )
