"""Prompts are Markdown files beside their agents, rendered strictly."""

import hashlib
from functools import cache
from pathlib import Path

import jinja2

_ROOT = Path(__file__).parent


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ROOT),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


def render(template: str, /, **values: object) -> str:
    """Values are inserted as text; they are never evaluated as templates."""
    return _templates().get_template(f"{template}.md").render(values).strip()


def prompt_hashes() -> dict[str, str]:
    def folder_hash(agent: str) -> str:
        texts = b"\0".join(path.read_bytes() for path in sorted((_ROOT / agent).glob("*.md")))
        return hashlib.sha256(texts).hexdigest()[:12]

    return {agent: folder_hash(agent) for agent in ("author", "solver", "judge")}
