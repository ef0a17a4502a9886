"""A tool: typed arguments, which also give its definition, and a handler."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from calibforge_sandbox.task_config import explain

A = TypeVar("A", bound=BaseModel)
T_co = TypeVar("T_co", covariant=True)


class InvalidCall(Exception):
    """The model called a tool wrongly. It is told so, and the attempt goes on."""


@dataclass(frozen=True)
class Done(Generic[T_co]):
    """Ends the agent's run with a result."""

    result: T_co
    message: str = "Done."


@dataclass(frozen=True)
class Tool(Generic[A, T_co]):
    name: str
    arguments: type[A]
    """Its docstring is the description that the model reads."""
    handler: Callable[[A, float], Awaitable[str | Done[T_co]]]
    """Gets the arguments and the seconds that the agent has left."""
    timed: bool = True
    """False for a tool that mostly queues, which is not the agent's doing."""

    @property
    def definition(self) -> dict[str, Any]:
        return _definition(self.name, self.arguments)

    async def call(self, arguments: dict[str, Any] | None, seconds_left: float) -> str | Done[T_co]:
        if arguments is None:
            raise InvalidCall(
                "the arguments were not a valid JSON object, so nothing was run. Send the call again."
            )
        try:
            parsed = self.arguments.model_validate(arguments)
        except ValidationError as error:
            raise InvalidCall(f"bad arguments for {self.name}: {explain(error)}") from error
        return await self.handler(parsed, seconds_left)


def answer_tool(name: str, answer: type[A]) -> Tool[A, A]:
    """A tool whose arguments are the agent's result."""

    async def accept(arguments: A, _: float) -> Done[A]:
        return Done(arguments)

    return Tool(name, answer, accept)


class _PlainSchema(GenerateJsonSchema):
    """No titles, null unions or null defaults: they cost tokens, and some servers cannot parse them."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


@cache
def _definition(name: str, arguments: type[BaseModel]) -> dict[str, Any]:
    schema = arguments.model_json_schema(schema_generator=_PlainSchema)
    parameters = {
        "type": "object",
        "properties": schema["properties"],
        "required": schema.get("required", []),
    }
    description = " ".join(inspect.cleandoc(arguments.__doc__ or "").split())
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def clip(text: str, limit: int) -> str:
    """Keep both ends of a long text."""
    if len(text) <= limit:
        return text
    return (
        f"{text[: limit // 2]}\n[... {len(text) - limit:,} characters omitted ...]\n{text[-(limit // 2) :]}"
    )


def page_of(text: str, page: int, size: int) -> str:
    pages = max(1, -(-len(text) // size))
    if page > pages:
        return f"There are only {pages} page(s)."
    return text[(page - 1) * size : page * size] + (f"\n[page {page} of {pages}]" if pages > 1 else "")
