"""Text as hashed runs of words."""

import re
import unicodedata
import zlib
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from calibforge.terminal import one_line

Hashes = NDArray[np.uint64]

SHINGLE_WORDS = 5
MIN_TEST_SHINGLES = 30
"""Shorter tests, such as one assertion on one file, look alike whatever their task."""
QUOTED_WORDS = 14

_WORD = re.compile(
    r"""https?://[^\s"'`<>)]+|(?<![\w.-])[\w.-]*+(?:/[\w.-]*\w)+|\d+(?:\.\d+)+|\w+""",
)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Words:
    """Lower-cased words. A URL, a path or a number is one word, and punctuation is none."""

    def __init__(self, text: str) -> None:
        self.words: list[str] = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())

    @cached_property
    def paths(self) -> frozenset[str]:
        return frozenset(word for word in self.words if word.startswith("/"))

    @cached_property
    def test_names(self) -> frozenset[str]:
        return frozenset(word for word in self.words if word.startswith("test_"))

    def literal(self, size: int = SHINGLE_WORDS) -> Hashes:
        """The hash of each run of `size` words, in order."""
        return _runs(self.words, size)

    def masked(self) -> Hashes:
        """Shingles in which all URLs are alike, and all paths, and all numbers. A short text is one."""
        words = [
            ("://" if "://" in word else "/") if "/" in word else "0" if word[0].isdigit() else word
            for word in self.words
        ]
        return _runs(words, min(SHINGLE_WORDS, len(words) or 1))

    def quote(self, shared: NDArray[np.bool_], size: int = SHINGLE_WORDS) -> str:
        """The start of the longest passage whose runs of `size` words are all `shared`."""
        starts, ends = np.flatnonzero(np.diff(shared, prepend=False, append=False)).reshape(-1, 2).T
        longest = np.argmax(ends - starts)
        return one_line(" ".join(self.words[starts[longest] : ends[longest] + size - 1][:QUOTED_WORDS]), 200)


def _runs(words: list[str], size: int) -> Hashes:
    codes = np.fromiter(map(zlib.crc32, map(str.encode, words)), np.uint64, len(words))
    hashes = np.zeros(max(len(words) - size + 1, 0), np.uint64)
    for offset in range(size):
        hashes = (hashes + codes[offset : offset + len(hashes)]) * _MULTIPLIER
    return hashes
