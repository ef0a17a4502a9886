"""The export formats. A new one is a `Format`, a line here, and its part of the card in `texts/`."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from calibforge.datasets.formats.base import Format

# By name, so that `export --help` imports none of them.
FORMATS = {"harbor": "Harbor", "sft": "Sft", "llamafactory": "LlamaFactory", "atif": "Atif"}


def load_format(name: str) -> "type[Format]":
    found: type[Format] = resolve_name(f"{__name__}.{name}:{FORMATS[name]}")
    return found
