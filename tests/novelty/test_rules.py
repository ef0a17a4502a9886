import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibforge.errors import UsageError
from calibforge.novelty.benchmarks import Benchmark, read_benchmarks
from calibforge.novelty.contamination import BenchmarkIndex
from calibforge.novelty.duplicates import DuplicateIndex, Sketch
from calibforge.novelty.shingles import Words
from calibforge.novelty.texts import Texts
from tests.datasets.runs import prose
from tests.tasks import HARBOR_STYLE_TEST_SH, make_task, save_task


def index_of(*tasks):
    return BenchmarkIndex([Benchmark("bench", [(str(number), texts) for number, texts in enumerate(tasks)])])


def runs_of(words, size):
    return {tuple(words[start : start + size]) for start in range(len(words) - size + 1)}


def jaccard(ours, theirs):
    return len(runs_of(ours, 5) & runs_of(theirs, 5)) / len(runs_of(ours, 5) | runs_of(theirs, 5))


def edited(words, positions):
    return [f"new{place}" if place in positions else word for place, word in enumerate(words)]


def test_paths_urls_and_numbers_are_single_words():
    text = "Save `/app/out-1.tar.gz`, from ./src/a.py (see https://x.org/a?b=1) in 2.5 s. Then-stop."
    assert Words(text).words == [
        *("save", "/app/out-1.tar.gz", "from", "./src/a.py", "see", "https://x.org/a?b=1"),
        *("in", "2.5", "s", "then", "stop"),
    ]


def test_fourteen_shared_words_are_a_leak_and_thirteen_are_not():
    index = index_of(Texts(prose("other")), Texts(prose(1, 300)))
    assert index.leaks(Texts(f"{prose(2)} {prose(1, 13)} {prose(3)}")) == []
    [leak] = index.leaks(Texts(f"{prose(2)} {prose(1, 14).title()}. {prose(3)}"))
    assert leak.summary == "the instruction shares 14 words in a row with benchmark task bench/1"
    assert leak.evidence == f'"{prose(1, 14)}"'


def test_new_paths_numbers_and_urls_do_not_hide_a_leak():
    def instruction(folder, number):
        steps = (f"{prose(step, 3)} /{folder}/{step} {number} https://{folder}.org" for step in range(10))
        return Texts(" ".join(steps))

    [leak] = index_of(instruction("app", 3)).leaks(instruction("srv", 4.5))
    assert "100% similar" in leak.summary


def test_shared_paths_and_test_names_only_back_a_match_up():
    names = "def test_totals(): open('/app/totals.csv')\n"
    index = index_of(Texts(prose(1), names + prose("tests")))
    assert index.leaks(Texts(prose(2), names + prose("others"))) == []
    [leak] = index.leaks(Texts(prose(2), names + prose("tests")))
    assert leak.evidence.endswith("both name /app/totals.csv, test_totals")


@given(st.sets(st.integers(0, 59), max_size=14), st.sets(st.integers(0, 59), max_size=10))
def test_the_index_agrees_with_the_rules_as_written(instruction_edits, test_edits):
    instruction, tests = prose(1, 60).split(), prose(2, 60).split()
    index = index_of(
        Texts(prose(3), prose(4)), Texts(" ".join(instruction), " ".join(tests)), Texts("Short.")
    )
    ours, our_tests = edited(instruction, instruction_edits), edited(tests, test_edits)
    by_instruction = bool(runs_of(ours, 14) & runs_of(instruction, 14)) or jaccard(ours, instruction) >= 0.30
    assert bool(index.leaks(Texts(" ".join(ours)))) == by_instruction
    assert bool(index.leaks(Texts(prose(5), " ".join(our_tests)))) == (jaccard(our_tests, tests) >= 0.45)


@given(st.sets(st.integers(0, 119), max_size=20), st.sampled_from([0.1, 0.5, 0.8, 1]))
def test_duplicates_are_exact_above_the_threshold_and_absent_below(edits, threshold):
    original = prose(1).split()
    (index := DuplicateIndex(":memory:", threshold)).put("first", Sketch(Texts(prose(1))))
    similarity = jaccard(copy := edited(original, edits), original)
    found = [match.similarity for match in index.duplicates("second", Sketch(Texts(" ".join(copy))))]
    if similarity < threshold:
        assert found == []
    elif similarity >= min(threshold + 0.1, 1):
        assert found == [pytest.approx(similarity)]


@given(st.text(), st.text())
def test_any_text_with_a_word_matches_itself(instruction, tests):
    texts = Texts(instruction, tests)
    (index := DuplicateIndex(":memory:", 0.5)).put("first", Sketch(texts))
    if Words(instruction).words:
        assert index.duplicates("second", Sketch(texts)) and index_of(texts).leaks(texts)
    assert index.duplicates("first", Sketch(texts)) == []


def test_canaries_and_launchers_are_not_compared():
    canary = f"<!-- {prose(0, 20)} canary GUID -->\n"
    texts = Texts.of(
        make_task({"instruction.md": canary + "Do it.", "tests/test.sh": HARBOR_STYLE_TEST_SH}).files
    )
    assert texts.instruction.strip() == "Do it."
    assert "reward" not in texts.tests and "import" not in texts.tests and "test_answer" in texts.tests


def test_benchmarks_are_read_even_where_their_tasks_could_not_run(tmp_path):
    save_task(tmp_path / "bench/nested/plain")
    (save_task(tmp_path / "bench/compose") / "tests/docker-compose.yaml").touch()
    (step := tmp_path / "bench/steps/steps/one").mkdir(parents=True)
    (tmp_path / "bench/steps/task.toml").touch()
    (step / "instruction.md").write_text("First step.")
    rows = [
        {"instance_id": "a-1", "Problem_Statement": "Fix it.", "tests": {"t.py": "assert x"}},
        {"prompt": "Go."},
    ]
    (tmp_path / "rows.jsonl").write_text("\r\n\r\n".join(map(json.dumps, rows)), encoding="utf-8-sig")
    folder, lines = read_benchmarks([tmp_path / "bench", tmp_path / "rows.jsonl"])
    assert [name for name, _ in folder.tasks] == ["compose", "plain", "steps"]
    assert folder.tasks[2][1] == Texts("First step.")
    assert lines.tasks == [("a-1", Texts("Fix it.", "assert x")), ("line 3", Texts("Go."))]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("folder", "holds no task"),
        (b"\n", "holds no task"),
        (b'{"instruction": "a"}\n{"instr', "line 2: not valid JSON"),
        (b'{"title": "a"}', "line 1: no text under instruction"),
        (b"PAR1\xff\xfe", "not JSON Lines"),
    ],
)
def test_a_benchmark_that_checks_nothing_is_refused(tmp_path, content, cause):
    path = tmp_path / "bench"
    if content == "folder":
        path.mkdir()
    elif content:
        path.write_bytes(content)
    with pytest.raises(UsageError, match=f"{re.escape(str(path))}.*{cause}"):
        read_benchmarks([path])
