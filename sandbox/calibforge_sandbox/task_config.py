"""`task.toml`, read as Harbor 0.26 reads it, old spellings included."""

import re
import tomllib
import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from calibforge_sandbox.errors import TaskError

HOST_VARIABLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_FLAG = TypeAdapter(bool)

NetworkMode = Literal["public", "no-network", "allowlist"]
User = Annotated[str, BeforeValidator(lambda user: str(user) if isinstance(user, int) else user)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Healthcheck(_Table):
    command: str
    interval_sec: float = 5
    timeout_sec: float = 30
    start_period_sec: float = 0
    start_interval_sec: float = 5
    retries: int = 3


class Environment(_Table):
    build_timeout_sec: float = Field(600, gt=0)
    os: str = "linux"
    network_mode: NetworkMode = "public"
    docker_image: str | None = None
    workdir: str | None = None
    cpus: float | None = Field(None, gt=0)
    memory_mb: int | None = Field(None, gt=0)
    gpus: int | None = None
    tpu: dict[str, Any] | None = None
    env: dict[str, str] = {}
    healthcheck: Healthcheck | None = None
    mcp_servers: list[Any] = []

    @model_validator(mode="before")
    @classmethod
    def _accept_old_spellings(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        old: dict[str, Any] = {}
        if not _FLAG.validate_python(table.get("allow_internet", True)):
            old["network_mode"] = "no-network"
        if isinstance(memory := table.get("memory"), str):
            if not (size := re.fullmatch(r"(\d*\.?\d+) *([GMK])", memory.strip().upper())):
                raise ValueError(f"memory = {memory!r} should look like '2G' or '512M'")
            old["memory_mb"] = int(float(size[1]) * {"G": 1024, "M": 1, "K": 1 / 1024}[size[2]])
            if table.get("memory_mb", old["memory_mb"]) != old["memory_mb"]:
                raise ValueError("memory and memory_mb disagree; keep only memory_mb")
        return old | table


class Agent(_Table):
    timeout_sec: float | None = Field(None, gt=0)
    user: User | None = None
    network_mode: NetworkMode | None = None


class Verifier(_Table):
    timeout_sec: float = Field(600, gt=0)
    user: User | None = None
    env: dict[str, str] = {}
    network_mode: NetworkMode | None = None
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None
    collect: list[Any] = []

    @model_validator(mode="after")
    def _has_one_mode(self) -> Self:
        if self.environment_mode == "shared" and self.environment:
            raise ValueError('environment_mode = "shared" contradicts [verifier.environment]')
        return self

    @property
    def separate(self) -> bool:
        return self.environment_mode == "separate" or self.environment is not None


class Solution(_Table):
    env: dict[str, str] = {}


class Artifact(_Table):
    source: str
    exclude: list[str] = []


class TaskConfig(_Table):
    metadata: dict[str, Any] = {}
    environment: Environment = Environment()
    agent: Agent = Agent()
    verifier: Verifier = Verifier()
    solution: Solution = Solution()
    artifacts: list[str | Artifact] = []
    steps: list[Any] = []

    @field_validator("artifacts")
    @classmethod
    def _sources_are_plain(cls, artifacts: list[str | Artifact]) -> list[str | Artifact]:
        if any(".." in (item if isinstance(item, str) else item.source).split("/") for item in artifacts):
            raise ValueError("a source may not contain '..'")
        return artifacts

    @property
    def verifier_network(self) -> NetworkMode:
        return self.verifier.network_mode or (self.verifier.environment or self.environment).network_mode

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            return cls.model_validate(tomllib.loads(text))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise TaskError(f"task.toml is not valid TOML: {explain_toml(error, text)}") from error
        except ValidationError as error:
            raise TaskError(f"task.toml: {explain(error)}") from error

    def unsupported(self) -> str | None:
        """Name the Harbor feature, if any, that this task needs and CalibForge cannot honour."""
        environments = [self.environment, self.verifier.environment or self.environment]
        modes = [table.network_mode for table in environments]
        needs = {
            "multi-step tasks ([[steps]])": self.steps,
            "network allowlists": "allowlist"
            in (*modes, self.agent.network_mode, self.verifier.network_mode),
            "GPU tasks": any(table.gpus for table in environments),
            "TPU tasks": any(table.tpu for table in environments),
            "collect hooks ([[verifier.collect]])": self.verifier.collect,
            "Windows tasks": any(table.os.lower() != "linux" for table in environments),
            "tasks with MCP servers": self.environment.mcp_servers,
        }
        return next((feature for feature, needed in needs.items() if needed), None)


def explain_toml(error: Exception, text: str) -> str:
    """Also names a curly quote or an invisible space, which look right in an editor."""
    if place := re.search(r"line (\d+), column (\d+)", str(error)):
        line = text.split("\n")[int(place[1]) - 1]
        if not (character := line[int(place[2]) - 1 :][:1]).isascii():
            return (
                f"{error}. That is a {unicodedata.name(character, 'character that is not ASCII')}; retype it"
            )
    return str(error)


def explain(error: ValidationError) -> str:
    """Name each rejected setting and what is wrong with it, without echoing its value."""
    problems = []
    for problem in error.errors():
        where = ".".join(map(str, problem["loc"]))
        what = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
        problems.append(f"{where}: {what}".removeprefix(": ").replace("Value error, ", ""))
    return "; ".join(problems)
