"""`config.toml`: every setting, checked before any money is spent."""

import difflib
import math
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, field_validator, model_validator

from calibforge.errors import UsageError
from calibforge.rounds.strategies import STRATEGIES
from calibforge_agents.records import DOMAINS, PAPER_MIX
from calibforge_agents.settings import AuthorSettings, ModelSettings, SolverSettings, one_of
from calibforge_agents.tools.search import SearchSettings
from calibforge_sandbox.settings import SandboxSettings, Settings
from calibforge_sandbox.task_config import explain, explain_toml
from calibforge_sandbox.validation.findings import DEFAULT_REPEATS


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


class Roles(Settings):
    author: str | None = Field(None, description="The model that writes and revises tasks.")
    judge: str | None = Field(
        None, description="Reviews tasks, explains failures and makes clues. Default: the author."
    )
    teacher: str | None = Field(None, description="Makes training trajectories. Leave out for none.")


class Calibration(Settings):
    strategy: Annotated[str, one_of(STRATEGIES)] = Field(
        "contrastive", description="When a task is retained."
    )
    strong: str | None = Field(
        None,
        description="Must pass, under `contrastive`. Also the `single_solver`; if unset, the first of `solvers` is.",
    )
    weak: str | None = Field(None, description="Must fail, under `contrastive`.")
    solvers: tuple[str, ...] = Field((), description="Under `multi_solver`, one must pass and one fail.")
    max_rounds: int = Field(50, ge=1, description="Rounds before a candidate is dropped.")
    confirm: bool = Field(
        True, description="Confirm outcomes with further rollouts. `false` is the paper's rule."
    )
    max_repairs: int = Field(
        4, ge=0, description="Returns to the author in a row, without a round, before a drop."
    )
    max_faults: int = Field(
        5, ge=1, description="Faults of one job before it is given up. Outages do not count."
    )


class ValidationSettings(Settings):
    repeats: int = Field(DEFAULT_REPEATS, ge=1, description="Runs of the tests that must agree.")
    review: bool = Field(True, description="Whether the judge reviews specifications, failures and passes.")


class Distillation(Settings):
    attempts: int = Field(
        2, ge=0, description="Teacher attempts per retained task, reused rollouts included."
    )
    max_steps: int = Field(200, ge=1, description="Model replies per teacher attempt.")
    timeout_sec: float = Field(3600, gt=0, description="Working time per teacher attempt.")


class Limits(Settings):
    run_usd: float | None = Field(
        None, gt=0, description="The run stops at this total. `--budget` replaces it."
    )
    daily_usd: float = Field(
        25, gt=0, allow_inf_nan=True, description="Work waits for the next UTC day. `inf` for none."
    )
    candidate_usd: float = Field(
        10, gt=0, allow_inf_nan=True, description="A candidate is dropped. `inf` for none."
    )
    open_candidates: int = Field(8, ge=1, description="Candidates in flight at once.")


class ClueSettings(Settings):
    focus: str | None = Field(
        None, description="Narrows the clues that the daemon makes, such as `PostgreSQL operations`."
    )
    mix: dict[str, Annotated[float, Field(ge=0)]] = Field(
        PAPER_MIX, description="Weight of each domain among retained tasks. Default: the paper's."
    )

    @field_validator("mix")
    @classmethod
    def _names_domains(cls, mix: dict[str, float]) -> dict[str, float]:
        if unknown := [name for name in mix if name not in DOMAINS]:
            raise ValueError(f"unknown domain {unknown[0]!r}; choose from {', '.join(DOMAINS)}")
        if not any(mix.values()):
            raise ValueError("needs at least one domain with a weight above 0")
        return mix


class NoveltySettings(Settings):
    benchmarks: tuple[Annotated[Path, AfterValidator(_beside_config)], ...] = Field(
        (), description="Task folders or JSON Lines files that no task may resemble, relative to the config."
    )
    max_similarity: float = Field(
        0.5, gt=0, le=1, description="A draft this similar to another task is sent back."
    )


class MetricsSettings(Settings):
    port: int | None = Field(None, ge=1, le=65535, description="Serves Prometheus metrics when set.")
    host: str = Field("127.0.0.1", description="The address to serve them on.")


class Config(Settings):
    models: dict[str, ModelSettings] = {}
    roles: Roles = Roles()
    calibration: Calibration = Calibration()
    limits: Limits = Limits()
    author: AuthorSettings = AuthorSettings()
    solver: SolverSettings = SolverSettings()
    validation: ValidationSettings = ValidationSettings()
    distillation: Distillation = Distillation()
    clues: ClueSettings = ClueSettings()
    novelty: NoveltySettings = NoveltySettings()
    search: SearchSettings = SearchSettings()
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)
    metrics: MetricsSettings = MetricsSettings()

    @model_validator(mode="after")
    def _keeps_keys_from_containers(self) -> Self:
        keys = {table.api_key_env for table in (*self.models.values(), self.search)}
        if leaked := keys.intersection(self.sandbox.allow_env):
            raise ValueError(
                f"sandbox.allow_env names {leaked.pop()}, a key that must never reach a container"
            )
        return self

    @classmethod
    def load(cls, path: Path | None = None) -> Self:
        """Read `path`, else ./config.toml, else the packaged copy. Raises UsageError."""
        path = path or (Path("config.toml") if Path("config.toml").exists() else packaged_config())
        try:
            table = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
            return cls.model_validate(table, context={"folder": path.parent})
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from error
        except UnicodeDecodeError as error:
            raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from error
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{path} is not valid TOML: {explain_toml(error, text)}") from error
        except ValidationError as error:
            raise UsageError(f"{path}: {explain(error)}") from error

    def with_budget(self, usd: float | None) -> Self:
        if usd is None:
            return self
        limits = Limits(**self.limits.model_dump(exclude_unset=True) | {"run_usd": usd})
        return self.model_copy(update={"limits": limits})

    def check_keys(self) -> None:
        models = self.models_in_use()
        require_keys(
            [*((f"models.{name}", model) for name, model in models.items()), ("search", self.search)]
        )

    def check_prices(self) -> list[str]:
        """Raise UsageError if a limit that the user set would be void. Returns warnings about the default ones."""
        models = self.models_in_use()
        for limit, usd in self.limits.model_dump(exclude_unset=True, exclude={"open_candidates"}).items():
            if usd is not None and math.isfinite(usd):
                require_prices(models, "the budget" if limit == "run_usd" else f"limits.{limit}")
        return [
            f"models.{name} has no price, so its calls count as free against the default spending limits"
            for name, model in models.items()
            if model.price is None
        ]

    def solver_names(self) -> tuple[str, ...]:
        """The strategy's solvers, in the order of its seats."""
        table = self.calibration
        seats = STRATEGIES[table.strategy].seats
        lone = next(iter(table.solvers), None) if len(seats) == 1 else None
        given: dict[str, Sequence[str | None]] = {
            "strong": [table.strong or lone],
            "weak": [table.weak],
            "solvers": table.solvers,
        }
        if "solvers" in seats and len(table.solvers) < 2:
            raise UsageError("calibration.solvers must name at least two models")
        names = tuple(self._named(f"calibration.{seat}", name) for seat in seats for name in given[seat])
        if len(set(names)) < len(names):
            raise UsageError(
                f"{' and '.join(f'calibration.{seat}' for seat in seats)} must be different models"
            )
        return names

    @property
    def author_name(self) -> str:
        return self._named("roles.author", self.roles.author)

    @property
    def judge_name(self) -> str:
        return self._named("roles.judge", self.roles.judge or self.author_name)

    @property
    def teacher_name(self) -> str | None:
        return self.roles.teacher and self._named("roles.teacher", self.roles.teacher)

    def models_in_use(self) -> dict[str, ModelSettings]:
        """The models that the daemon calls. Raises UsageError if a role names none."""
        names = [self.author_name, self.judge_name, *self.solver_names(), self.teacher_name]
        return {name: self.models[name] for name in names if name}

    def model(self, name: str, setting: str) -> ModelSettings:
        return self.models[self._named(setting, name)]

    def _named(self, setting: str, name: str | None) -> str:
        known = f"the config defines {', '.join(self.models) or 'no model'}"
        if name is None:
            raise UsageError(f"{setting} is not set; it names a [models.NAME] table ({known})")
        if name not in self.models:
            close = "".join(
                f"; did you mean {match}?" for match in difflib.get_close_matches(name, self.models, 1)
            )
            raise UsageError(
                f"{setting} names {name!r}, but there is no [models.{name}] table ({known}){close}"
            )
        return name


def packaged_config() -> Path:
    """The shipped config: inside the package in a wheel, beside it in a checkout."""
    inside = Path(__file__).with_name("config.toml")
    return inside if inside.exists() else inside.parent.with_name("config.toml")


def require_keys(users: Iterable[tuple[str, ModelSettings | SearchSettings]]) -> None:
    """`users` pairs each table's name with its settings."""
    for table, settings in users:
        if settings.api_key_env and not settings.api_key:
            raise UsageError(
                f"{settings.api_key_env} is not set, and [{table}] needs it. Export your key under that name, "
                "or try `calibforge run --demo`, which needs none"
            )
        if settings.api_key and not (settings.api_key.isascii() and settings.api_key.isprintable()):
            raise UsageError(f"{settings.api_key_env} holds characters that no key has; copy it again")


def require_prices(models: dict[str, ModelSettings], limit: str) -> None:
    for name, settings in models.items():
        if settings.price is None:
            raise UsageError(
                f"{limit} cannot be enforced, because models.{name}.price is not set. "
                "Set it; for a free model, use price = { input = 0, output = 0 }"
            )
