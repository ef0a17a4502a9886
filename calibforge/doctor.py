"""The checks of `calibforge doctor`. Each problem comes with its remedy."""

import secrets
from collections.abc import Callable
from typing import Literal

import anyio
from pydantic import BaseModel

from calibforge.config import Config, require_keys
from calibforge.errors import UsageError
from calibforge.log.folder import RunFolder
from calibforge_agents.errors import ProviderFault, ProviderUnavailable
from calibforge_agents.loop import Brief, run_agent
from calibforge_agents.provider.model import GiveUp, open_models
from calibforge_agents.records import ChatMessage, Usage, Value
from calibforge_agents.settings import ModelSettings
from calibforge_agents.tools.base import answer_tool
from calibforge_agents.tools.search import SearchDown, search
from calibforge_sandbox.disk import require_free_space
from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.errors import SandboxError, TaskError
from calibforge_sandbox.sandbox import open_sandboxes


class Check(Value):
    check: str
    status: Literal["ok", "warning", "problem"]
    message: str


def _ok(check: str, message: str) -> Check:
    return Check(check=check, status="ok", message=message)


def _problem(check: str, message: object) -> Check:
    return Check(check=check, status="problem", message=str(message))


async def examine(config: Config, folder: RunFolder, report: Callable[[Check], None]) -> None:
    models = _check_config(config, report)
    report(_check_disk(config, folder))
    async with anyio.create_task_group() as group:
        group.start_soon(_check_sandboxes, config, report)
        group.start_soon(_check_search, config, report)
        for name, settings in models.items():
            group.start_soon(_check_model, name, settings, report)


def _check_config(config: Config, report: Callable[[Check], None]) -> dict[str, ModelSettings]:
    """Returns the models worth calling."""
    try:
        models = config.models_in_use()
    except UsageError as error:
        report(_problem("config", error))
        return config.models
    try:
        warnings = config.check_prices()
    except UsageError as error:
        report(_problem("config", error))
        return models
    report(_ok("config", f"strategy {config.calibration.strategy}, with {', '.join(models)}"))
    for warning in warnings:
        report(Check(check="config", status="warning", message=warning))
    for path in config.novelty.benchmarks:
        if not path.exists():
            report(_problem("config", f"novelty.benchmarks names {path}, which does not exist"))
    return models


def _check_disk(config: Config, folder: RunFolder) -> Check:
    path = folder.path.resolve()
    try:
        require_free_space(
            next(place for place in (path, *path.parents) if place.exists()), config.sandbox.min_free_gb
        )
    except SandboxError as error:
        return _problem("disk", f"{error}. Free some space, or choose another --dir")
    return _ok("disk", f"at least {config.sandbox.min_free_gb:g} GB free for {folder.path}")


async def _check_sandboxes(config: Config, report: Callable[[Check], None]) -> None:
    step = "engine"
    try:
        if config.sandbox.backend == "kubernetes":
            from calibforge_sandbox.kubernetes.checks import check_cluster

            results = await check_cluster(config.sandbox)
            for what, problem in results:
                report(_problem("cluster", f"{what}: {problem}") if problem else _ok("cluster", what))
            if any(problem for _, problem in results):
                return
        async with open_sandboxes(config.sandbox, f"doctor-{secrets.token_hex(4)}") as sandboxes:
            await sandboxes.backend.check()
            report(_ok(step, f"{config.sandbox.backend} answers, and its disk has room"))
            step = "base image"
            async with sandboxes.open_draft() as sandbox:
                result = await (await sandbox.shell()).run("python3 -m pytest --version")
        remedy = f"{BASE_IMAGE} is damaged ({result.output.strip()}). Remove it, and it will be made again"
        report(
            _ok(step, f"{BASE_IMAGE} starts behind the firewall and runs pytest")
            if result.ok
            else _problem(step, remedy)
        )
    except (SandboxError, TaskError) as error:
        report(_problem(step, error))


async def _check_search(config: Config, report: Callable[[Check], None]) -> None:
    service = config.search.service
    if service == "none":
        return report(_ok("search", "turned off"))
    try:
        require_keys([("search", config.search)])
        hits = await search(config.search, "sqlite write-ahead log")
    except UsageError as error:
        return report(_problem("search", error))
    except SearchDown as error:
        remedy = "Authors will work without it. Check the network, or choose another service under [search]"
        return report(
            Check(check="search", status="warning", message=f"{service} does not answer ({error}). {remedy}")
        )
    report(_ok("search", f"{service} returned {len(hits)} results"))


class Ready(BaseModel):
    """Confirm that you can call tools."""


class _Unrecorded:
    async def before_call(self) -> None:
        pass

    async def spent(self, model: str, usage: Usage) -> None:
        pass

    async def wait(self, seconds: float) -> None:
        pass

    def message(self, message: ChatMessage) -> None:
        pass


async def _check_model(name: str, settings: ModelSettings, report: Callable[[Check], None]) -> None:
    check, impatient = f"model {name}", {"retries": 1, "deadline_sec": min(settings.deadline_sec, 120)}
    brief = Brief("You are being tested.", "Call the tool `finish` now.", 1, 3600, "")
    try:
        require_keys([(f"models.{name}", settings)])
        async with open_models({name: settings.model_copy(update=impatient)}, GiveUp()) as models:
            run = await run_agent(models[name], brief, [answer_tool("finish", Ready)], _Unrecorded())
    except UsageError as error:
        return report(_problem(check, error))
    except (ProviderFault, ProviderUnavailable) as error:
        cause = str(error).removeprefix(f"model {name} is unavailable: ")
        suspect = (
            "base_url, and that the server is running" if "cannot reach" in cause else "key and settings"
        )
        return report(_problem(check, f"{cause}. Check [models.{name}], its {suspect}"))
    if run.result is None:
        remedy = "Turn on the server's tool calling (vLLM: --enable-auto-tool-choice and --tool-call-parser)"
        return report(_problem(check, f"it answered, but called no tool. {remedy}"))
    report(_ok(check, f"{settings.model} called a tool in {run.seconds:.1f} s"))
