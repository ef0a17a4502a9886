"""The config tables that agents read."""

import os
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, GetPydanticSchema, field_validator
from pydantic_core import core_schema

from calibforge_sandbox.settings import Settings


def one_of(names: Iterable[str]) -> GetPydanticSchema:
    """For a setting whose choices are the keys of a registry."""
    return GetPydanticSchema(lambda *_: core_schema.literal_schema(list(names)))


class Price(Settings):
    input: float = Field(ge=0, description="USD per million prompt tokens.")
    cached: float | None = Field(
        None, ge=0, description="USD per million cached prompt tokens. Default: `input`."
    )
    output: float = Field(ge=0, description="USD per million completion tokens.")


class KeyedSettings(Settings):
    api_key_env: str | None = Field(
        None, description="Name of the environment variable that holds the key. Leave out for a local server."
    )

    @field_validator("api_key_env")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        if name is not None and not (name.isidentifier() and name.isascii()):
            raise ValueError("should be the name of an environment variable, not the key itself")
        return name

    @property
    def api_key(self) -> str | None:
        return os.environ.get(self.api_key_env, "").strip() or None if self.api_key_env else None


def require_http(url: str) -> str:
    parts = urlsplit(url := url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("should start with http:// or https:// and name a host")
    if parts.username or parts.password or parts.query:
        raise ValueError("should hold no credentials or query; keys come from api_key_env")
    return url


class ModelSettings(KeyedSettings):
    base_url: str = Field(description="An OpenAI-compatible endpoint.")
    model: str = Field(min_length=1, description="The provider's name for the model.")
    price: Price | None = Field(None, description="Needed for spending limits. Zeros declare a free model.")
    concurrency: int = Field(64, ge=1, description="Requests at once. Throttling lowers it for a while.")
    deadline_sec: float = Field(900, gt=0, description="Overall deadline of one request.")
    retries: int = Field(
        6, ge=0, description="Retries of one request before it counts as an outage or a fault."
    )
    retry_wait_sec: float = Field(
        0.5, gt=0, description="First wait before a retry. It doubles, up to 120 times this."
    )
    max_tokens: int | None = Field(None, ge=1, description="Output limit per reply. Default: the provider's.")
    temperature: float | None = Field(None, ge=0, description="Default: the provider's.")
    extra_body: dict[str, Any] = Field({}, description="Further request fields, such as `reasoning_effort`.")
    max_steps: int | None = Field(None, ge=1, description="Replaces `solver.max_steps` for this model.")

    @field_validator("base_url")
    @classmethod
    def _is_an_endpoint(cls, url: str) -> str:
        return require_http(url).rstrip("/").removesuffix("/chat/completions")

    @field_validator("extra_body")
    @classmethod
    def _leaves_the_conversation_alone(cls, body: dict[str, Any]) -> dict[str, Any]:
        if taken := body.keys() & {"model", "messages", "tools", "stream"}:
            raise ValueError(f"cannot set {', '.join(sorted(taken))}")
        return body

    @property
    def behaviour(self) -> dict[str, Any]:
        """The request fields that decide how the model acts."""
        optional = {"max_tokens": self.max_tokens, "temperature": self.temperature}
        return {
            "model": self.model,
            **{k: v for k, v in optional.items() if v is not None},
            **self.extra_body,
        }


class SolverSettings(Settings):
    max_steps: int = Field(100, ge=1, description="Model replies per attempt.")
    timeout_sec: float = Field(
        1800, gt=0, description="Working time per attempt. Queues and retries are free."
    )


class AuthorSettings(Settings):
    max_steps: int = Field(120, ge=1, description="Model replies per draft or revision.")
    timeout_sec: float = Field(5400, gt=0, description="Working time per draft or revision.")
    network: bool = Field(True, description="Whether the author's workbench reaches public addresses.")
