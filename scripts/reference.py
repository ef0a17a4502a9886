"""Writes docs/settings.md and docs/events.md from the models that define them. A test keeps them current.

usage: python -m scripts.reference
"""

import inspect
import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import TypeAdapter

from calibforge.config import Config
from calibforge.log import events as ev
from calibforge_agents.settings import ModelSettings
from calibforge_sandbox.settings import Settings

DOCS = Path(__file__).parent.parent / "docs"
SETTINGS_INTRO = """# Settings

Commands read `--config FILE`, else `./config.toml`, else the packaged copy that `calibforge init` writes.
An unknown key or a bad value is refused by name before any money is spent. `scripts/reference.py` writes this page.
"""
EVENTS_INTRO = """# Events

`calibforge attach --json` prints one object per event, with `seq` (from 1, with no gap), `at` (ISO 8601, UTC),
`kind` and `candidate` (null for events of the whole run), then the fields below. `job` is a job's key:
`CANDIDATE/rREVISION/ROLE/SOLVER/SAMPLE`. `attempt` is the `seq` of that try's `job_started`, and names its transcript.
The types are in `calibforge/log/events.py`. `scripts/reference.py` writes this page.

| Kind | Meaning | Fields |
|---|---|---|
"""


def choices(annotation):
    values = get_args(annotation) if get_origin(annotation) is Literal else ()
    return ", ".join(f"`{value}`" for value in values)


def nested_table(annotation):
    kinds = (annotation, *get_args(annotation))
    return next((kind for kind in kinds if inspect.isclass(kind) and issubclass(kind, Settings)), None)


def settings_table(name, model):
    rows, below = [], []
    for key, field in model.model_fields.items():
        if inner := nested_table(field.annotation):
            below.append(settings_table(f"{name}.{key}", inner))
            if not field.description:
                continue
        plain = not field.default_factory and isinstance(field.default, str | int | float)
        default = "required" if field.is_required() else f"`{json.dumps(field.default)}`" if plain else ""
        values = TypeAdapter(field.rebuild_annotation()).core_schema.get("expected")
        options = f" One of {', '.join(f'`{value}`' for value in values)}." if values else ""
        assert field.description, f"{name}.{key} has no description"
        rows.append(f"| `{key}` | {default} | {field.description}{options} |\n")
    return f"\n## [{name}]\n\n| Key | Default | Meaning |\n|---|---|---|\n{''.join(rows)}{''.join(below)}"


def event_row(kind, model):
    fields = [
        f"`{name}`" + (f" ({choices(field.annotation)})" if choices(field.annotation) else "")
        for name, field in model.model_fields.items()
        if name not in ("kind", "candidate")
    ]
    return f"| `{kind}` | {' '.join(model.__doc__.split())} | {', '.join(fields)} |\n"


def pages():
    tables = {"models.NAME": ModelSettings}
    tables |= {name: field.annotation for name, field in Config.model_fields.items() if name != "models"}
    return {
        DOCS / "settings.md": SETTINGS_INTRO + "".join(settings_table(*table) for table in tables.items()),
        DOCS / "events.md": EVENTS_INTRO + "".join(event_row(*kind) for kind in ev.KINDS.items()),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
