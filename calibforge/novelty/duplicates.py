"""Near-duplicates among a run's own tasks. MinHash bands propose them, and exact similarity decides."""

import sqlite3
import zlib
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from datasketch import MinHash
from numpy.typing import NDArray

from calibforge.novelty.shingles import MIN_TEST_SHINGLES, Hashes, Words
from calibforge.novelty.texts import Texts

_PERMUTATIONS = 96
_RECALL_AT_THRESHOLD = 0.98
_MAX_COMPARISONS = 200
_EMPTY = MinHash(_PERMUTATIONS, hashfunc=int)
_SCHEMA = """
DROP TABLE IF EXISTS parts;
DROP TABLE IF EXISTS bands;
CREATE TABLE parts (
    id INTEGER PRIMARY KEY, candidate TEXT, name TEXT, stamp TEXT, signature BLOB, shingles BLOB,
    UNIQUE (candidate, name)
);
CREATE TABLE bands (hash INTEGER, part INTEGER, PRIMARY KEY (hash, part)) WITHOUT ROWID;
"""


@dataclass(frozen=True)
class _Part:
    words: Words
    shingles: NDArray[np.uint32]
    distinct: NDArray[np.uint32]
    signature: NDArray[np.uint32]


def _part(words: Words, hashes: Hashes) -> _Part:
    shingles = (hashes >> np.uint64(32)).astype(np.uint32)
    distinct, minhash = np.unique(shingles), _EMPTY.copy()
    minhash.update_batch(distinct.tolist())
    return _Part(words, shingles, distinct, minhash.hashvalues.astype(np.uint32))


class Sketch:
    """A task, ready to be looked up or indexed."""

    def __init__(self, texts: Texts) -> None:
        instruction, code = Words(texts.instruction), Words(texts.tests)
        # Paths and expected values are what tells apart two tests written in one author's style.
        parts = {
            "instruction": _part(instruction, instruction.masked()),
            "tests": _part(code, code.literal()),
        }
        least = {"instruction": 1, "tests": MIN_TEST_SHINGLES}
        self.parts = {name: part for name, part in parts.items() if len(part.distinct) >= least[name]}


@dataclass(frozen=True)
class Duplicate:
    candidate: str
    part: str
    similarity: float
    quote: str

    def __str__(self) -> str:
        return f'{self.similarity:.0%} similar to task {self.candidate} in its {self.part}: "{self.quote}"'


class DuplicateIndex:
    """One revision per candidate, as hashes in a file: memory stays flat, and a restart hashes nothing again.

    Any thread may use it, one at a time.
    """

    def __init__(self, path: Path, threshold: float) -> None:
        self._threshold = threshold
        self._rows = _rows_per_band(threshold)
        self._database = sqlite3.connect(path, check_same_thread=False)
        self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        # Hashes made in another way would match nothing.
        scheme = zlib.crc32(f"{version('calibforge')} {version('datasketch')} {self._rows}".encode()) >> 1
        if self._database.execute("PRAGMA user_version").fetchone() != (scheme,):
            self._database.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version = {scheme}; COMMIT;")

    def transaction(self) -> AbstractContextManager[object]:
        """Changes last only if they are made inside one."""
        return self._database

    def close(self) -> None:
        self._database.close()

    def stamps(self) -> dict[str, str]:
        """What each candidate was `put` with."""
        return dict(self._database.execute("SELECT candidate, stamp FROM parts"))

    def put(self, candidate: str, sketch: Sketch, stamp: str = "") -> None:
        self.remove(candidate)
        for name, part in sketch.parts.items():
            row = (candidate, name, stamp, signature := part.signature.tobytes(), part.distinct.tobytes())
            key = self._database.execute("INSERT INTO parts VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
            bands = [(band, key) for band in self._bands(signature)]
            self._database.executemany("INSERT OR IGNORE INTO bands VALUES (?, ?)", bands)

    def remove(self, candidate: str) -> None:
        parts = self._database.execute("SELECT id, signature FROM parts WHERE candidate = ?", [candidate])
        bands = [(band, key) for key, signature in parts for band in self._bands(signature)]
        self._database.executemany("DELETE FROM bands WHERE hash = ? AND part = ?", bands)
        self._database.execute("DELETE FROM parts WHERE candidate = ?", [candidate])

    def duplicates(self, candidate: str, sketch: Sketch) -> list[Duplicate]:
        """For each part that is too like another candidate's, the closest."""
        found = []
        for name, part in sketch.parts.items():
            others = {other: self._shingles(other, name) for other in self._likeliest(candidate, name, part)}
            scores = [(_jaccard(part.distinct, shingles), other) for other, shingles in others.items()]
            similarity, other = max(scores, default=(0, ""))
            if similarity >= self._threshold:
                quote = part.words.quote(np.isin(part.shingles, others[other]))
                found.append(Duplicate(other, name, similarity, quote))
        return found

    def _likeliest(self, candidate: str, name: str, part: _Part) -> list[str]:
        """Of the other candidates that share a band, those whose signatures agree most."""
        bands = self._bands(part.signature.tobytes())
        sharing = f"SELECT part FROM bands WHERE hash IN ({', '.join('?' * len(bands))})"
        rows = self._database.execute(
            f"SELECT candidate, signature FROM parts WHERE id IN ({sharing}) AND name = ? AND candidate != ?",
            [*bands, name, candidate],
        ).fetchall()
        signatures = np.frombuffer(b"".join(signature for _, signature in rows), np.uint32)
        agreement = (signatures.reshape(-1, _PERMUTATIONS) == part.signature).sum(axis=1)
        return [rows[index][0] for index in np.argsort(-agreement, kind="stable")[:_MAX_COMPARISONS]]

    def _shingles(self, candidate: str, name: str) -> NDArray[np.uint32]:
        sql = "SELECT shingles FROM parts WHERE candidate = ? AND name = ?"
        return np.frombuffer(self._database.execute(sql, [candidate, name]).fetchone()[0], np.uint32)

    def _bands(self, signature: bytes) -> list[int]:
        size = 4 * self._rows
        starts = range(0, len(signature) - size + 1, size)
        return [zlib.crc32(signature[start : start + size], start) for start in starts]


def _rows_per_band(threshold: float) -> int:
    """The longest bands that still find a pair at the threshold propose the fewest others."""
    enough = (
        rows
        for rows in range(1, _PERMUTATIONS // 2)
        if 1 - (1 - threshold**rows) ** (_PERMUTATIONS // rows) >= _RECALL_AT_THRESHOLD
    )
    return max(enough, default=1)


def _jaccard(ours: NDArray[np.uint32], theirs: NDArray[np.uint32]) -> float:
    shared = len(np.intersect1d(ours, theirs, assume_unique=True))
    return shared / (len(ours) + len(theirs) - shared)
