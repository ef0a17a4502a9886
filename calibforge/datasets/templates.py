"""The dataset card and the other texts that an export holds. They are Jinja files in `texts/`."""

import re
from pathlib import Path

import jinja2

from calibforge.terminal import one_line


def render(template: str, /, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("texts")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["code"] = _code
    return environment.get_template(template).render(values)


def _code(text: object) -> str:
    """A Markdown code span that nothing inside can end, even in a table."""
    return f"`{re.sub('[`|]', ' ', one_line(str(text), 300))}`"
