"""The export formats. A new one is a `Format`, a line here, and its part of the card in `texts/`."""

from calibforge.datasets.formats.atif import Atif
from calibforge.datasets.formats.base import Format
from calibforge.datasets.formats.harbor import Harbor
from calibforge.datasets.formats.llamafactory import LlamaFactory
from calibforge.datasets.formats.sft import Sft

FORMATS: dict[str, type[Format]] = {"harbor": Harbor, "sft": Sft, "llamafactory": LlamaFactory, "atif": Atif}
