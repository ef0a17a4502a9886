"""Near-duplicates among a run's own tasks. datasketch proposes them, and exact similarity decides."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from datasketch import MinHash, MinHashLSH
from numpy.typing import NDArray

from calibforge.novelty.shingles import MIN_TEST_SHINGLES, Hashes, Words
from calibforge.novelty.texts import Texts

_PERMUTATIONS = 96
_RECALL_AT_THRESHOLD = 0.98
_MAX_COMPARISONS = 200
_EMPTY = MinHash(_PERMUTATIONS, hashfunc=int)


@dataclass(frozen=True)
class _Part:
    words: Words
    shingles: NDArray[np.uint32]
    distinct: NDArray[np.uint32]
    minhash: Any


def _part(words: Words, hashes: Hashes) -> _Part:
    shingles = (hashes >> np.uint64(32)).astype(np.uint32)
    distinct, minhash = np.unique(shingles), _EMPTY.copy()
    minhash.update_batch(distinct.tolist())
    return _Part(words, shingles, distinct, minhash)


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


class _Buckets:
    """One band's storage for MinHashLSH. Its own keeps a set per bucket, which doubles the memory and
    gives the garbage collector millions of objects to walk while the event loop waits.
    """

    def __init__(self) -> None:
        self._keys: dict[bytes, tuple[str, ...]] = {}

    def get(self, band: bytes) -> tuple[str, ...]:
        return self._keys.get(band, ())

    def insert(self, band: bytes, key: str, buffer: bool) -> None:
        self._keys[band] = (*self._keys.get(band, ()), key)

    def remove_val(self, band: bytes, key: str, buffer: bool) -> None:
        self._keys[band] = tuple(other for other in self._keys[band] if other != key)

    def remove(self, band: bytes, buffer: bool) -> None:
        del self._keys[band]


class _PartIndex:
    def __init__(self, threshold: float) -> None:
        # The longest bands that still find a pair at the threshold propose the fewest others.
        enough = (
            rows
            for rows in range(1, _PERMUTATIONS // 2)
            if 1 - (1 - threshold**rows) ** (_PERMUTATIONS // rows) >= _RECALL_AT_THRESHOLD
        )
        rows = max(enough, default=1)
        self._lsh = MinHashLSH(num_perm=_PERMUTATIONS, params=(_PERMUTATIONS // rows, rows))
        self._lsh.hashtables = [_Buckets() for _ in self._lsh.hashtables]
        self._indexed: dict[str, tuple[bytes, bytes]] = {}

    def add(self, candidate: str, part: _Part) -> None:
        self._lsh.insert(candidate, part.minhash)
        self._indexed[candidate] = (part.minhash.hashvalues.tobytes(), part.distinct.tobytes())

    def remove(self, candidate: str) -> None:
        if self._indexed.pop(candidate, None):
            self._lsh.remove(candidate)

    def closest(self, candidate: str, part: _Part) -> tuple[float, str]:
        """The highest Jaccard similarity to a task other than `candidate`, and that task."""
        others = sorted(other for other in self._lsh.query(part.minhash) if other != candidate)
        signatures = np.frombuffer(b"".join(self._indexed[other][0] for other in others), np.uint32)
        agreement = (signatures.reshape(-1, _PERMUTATIONS) == part.minhash.hashvalues).sum(axis=1)
        likeliest = [others[index] for index in np.argsort(-agreement, kind="stable")[:_MAX_COMPARISONS]]
        scores = [(_jaccard(part.distinct, self.shingles(other)), other) for other in likeliest]
        return max(scores, default=(0, ""))

    def shingles(self, candidate: str) -> NDArray[np.uint32]:
        return np.frombuffer(self._indexed[candidate][1], np.uint32)


def _jaccard(ours: NDArray[np.uint32], theirs: NDArray[np.uint32]) -> float:
    shared = len(np.intersect1d(ours, theirs, assume_unique=True))
    return shared / (len(ours) + len(theirs) - shared)


class DuplicateIndex:
    """One revision per candidate. It keeps hashes and no text."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._parts = {"instruction": _PartIndex(threshold), "tests": _PartIndex(threshold)}

    def put(self, candidate: str, sketch: Sketch) -> None:
        self.remove(candidate)
        for name, part in sketch.parts.items():
            self._parts[name].add(candidate, part)

    def remove(self, candidate: str) -> None:
        for index in self._parts.values():
            index.remove(candidate)

    def duplicates(self, candidate: str, sketch: Sketch) -> list[Duplicate]:
        """For each part that is too like another candidate's, the closest."""
        found = []
        for name, part in sketch.parts.items():
            similarity, other = self._parts[name].closest(candidate, part)
            if similarity >= self._threshold:
                shared = np.isin(part.shingles, self._parts[name].shingles(other))
                found.append(Duplicate(other, name, similarity, part.words.quote(shared)))
        return found
