"""The paper's decontamination rules, computed exactly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calibforge.novelty.benchmarks import Benchmark
from calibforge.novelty.shingles import MIN_TEST_SHINGLES, Hashes, Words
from calibforge.novelty.texts import Texts
from calibforge.terminal import one_line

PASSAGE_WORDS = 14
INSTRUCTION_JACCARD = 0.30
TESTS_JACCARD = 0.45


@dataclass(frozen=True)
class Leak:
    summary: str
    """The benchmark task and the rule. It holds no benchmark text, so it may be published."""
    evidence: str

    def __str__(self) -> str:
        return f"{self.summary}: {self.evidence}"


class _Postings:
    """Which benchmark tasks hold each hash."""

    def __init__(self, tasks: Sequence[Hashes]) -> None:
        distinct = [np.unique(hashes) for hashes in tasks]
        self._sizes = np.array([len(hashes) for hashes in distinct])
        hashes = np.concatenate(distinct)
        order = np.argsort(hashes)
        self._hashes = hashes[order]
        self._owners = np.repeat(np.arange(len(tasks), dtype=np.int32), self._sizes)[order]

    def closest(self, hashes: Hashes) -> tuple[int, float, NDArray[np.bool_]]:
        """The most similar task, its Jaccard similarity, and which of `hashes` it holds."""
        distinct, positions = np.unique(hashes, return_inverse=True)
        starts = np.searchsorted(self._hashes, distinct, "left")
        counts = np.searchsorted(self._hashes, distinct, "right") - starts
        matched = np.repeat(np.arange(len(distinct)), counts)
        owners = self._owners[
            np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(len(matched))
        ]
        shared = np.bincount(owners, minlength=len(self._sizes))
        similarity = shared / np.maximum(self._sizes + len(distinct) - shared, 1)
        task = int(np.argmax(similarity))
        return task, float(similarity[task]), np.isin(positions, matched[owners == task])


class BenchmarkIndex:
    def __init__(self, benchmarks: Sequence[Benchmark]) -> None:
        """There must be at least one benchmark task."""
        self._names: list[str] = []
        self._landmarks: list[frozenset[str]] = []
        passages, instructions, tests = [], [], []
        for benchmark in benchmarks:
            for name, texts in benchmark.tasks:
                instruction, code = Words(texts.instruction), Words(texts.tests)
                self._names.append(one_line(f"{benchmark.name}/{name}"))
                self._landmarks.append(_landmarks(instruction, code))
                passages.append(instruction.literal(PASSAGE_WORDS))
                instructions.append(instruction.masked())
                tests.append(code.masked())
        self._passages, self._instructions, self._tests = map(_Postings, (passages, instructions, tests))

    def leaks(self, texts: Texts, subject: str = "the instruction") -> list[Leak]:
        """The closest benchmark task under each rule that this one breaks. Each is named once."""
        instruction, code = Words(texts.instruction), Words(texts.tests)
        leaks: dict[int, Leak] = {}
        for task, rule, quote in self._matches(subject, instruction, code):
            leaks.setdefault(task, self._leak(task, rule, quote, _landmarks(instruction, code)))
        return list(leaks.values())

    def _matches(self, subject: str, instruction: Words, code: Words) -> Iterator[tuple[int, str, str]]:
        task, similarity, shared = self._instructions.closest(instruction.masked())
        if similarity >= INSTRUCTION_JACCARD:
            yield task, f"{subject} is {similarity:.0%} similar to", instruction.quote(shared)
        task, similarity, shared = self._passages.closest(instruction.literal(PASSAGE_WORDS))
        if similarity:
            rule = f"{subject} shares {PASSAGE_WORDS} words in a row with"
            yield task, rule, instruction.quote(shared, PASSAGE_WORDS)
        if len(np.unique(shingles := code.masked())) >= MIN_TEST_SHINGLES:
            task, similarity, shared = self._tests.closest(shingles)
            if similarity >= TESTS_JACCARD:
                yield task, f"the tests are {similarity:.0%} similar to", code.quote(shared)

    def _leak(self, task: int, rule: str, quote: str, landmarks: frozenset[str]) -> Leak:
        evidence = f'"{quote}"'
        if both := sorted(landmarks & self._landmarks[task])[:4]:
            evidence += f"; both name {one_line(', '.join(both))}"
        return Leak(f"{rule} benchmark task {self._names[task]}", evidence)


def _landmarks(instruction: Words, code: Words) -> frozenset[str]:
    """Paths and test names. They back a match up, and never make one."""
    return (instruction.paths | code.paths | code.test_names) - {"/app", "/tests", "/tmp"}
