import base64
import bz2
import gzip
import json
import lzma
import zlib
from textwrap import indent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibforge_sandbox.validation import search as search_module
from calibforge_sandbox.validation.answers import shown
from calibforge_sandbox.validation.findings import Finding
from calibforge_sandbox.validation.search import Secret, search
from tests.validation.cases import TOTAL_SCRIPT, git_store, zipped

SCRIPT = Secret("entry", "solution/solve.sh", TOTAL_SCRIPT.encode())
PROGRAM = "".join(f"step_{number} = compute(step_{number - 1}, {number**5})\n" for number in range(1, 41))
WRAPPERS = [
    gzip.compress,
    bz2.compress,
    lzma.compress,
    zlib.compress,
    base64.encodebytes,
    base64.urlsafe_b64encode,
    lambda data: b'key = "%s"\n' % base64.b64encode(data),
    lambda data: data.hex().encode(),
    lambda data: zipped("member", data),
]


def extents(secret, *contents):
    matches, _ = search([secret], {f"/app/{number}": data for number, data in enumerate(contents)})
    return {match.extent for match in matches}


@given(st.lists(st.sampled_from(WRAPPERS), max_size=4))
def test_a_copy_is_found_under_any_stack_of_wrappers(wrappers):
    data = SCRIPT.data
    for wrap in wrappers:
        data = wrap(data)
    assert "whole" in extents(SCRIPT, data)


@pytest.mark.parametrize(
    "text",
    [
        indent(TOTAL_SCRIPT, "\t").replace("\n", "\r\n"),
        indent(TOTAL_SCRIPT, "# "),
        TOTAL_SCRIPT.replace("#!/bin/bash\nset -e", "#!/bin/sh\n# An old helper."),
        json.dumps({"history": ["ls", TOTAL_SCRIPT]}),
    ],
)
def test_layout_comments_and_quoting_do_not_hide_a_copy(text):
    assert extents(SCRIPT, text.encode()) in ({"whole"}, {"inside"})


def test_an_edited_copy_is_near_and_half_of_one_is_not():
    secret = Secret("entry", "solve.sh", PROGRAM.encode())
    assert extents(secret, PROGRAM.replace("step_7 ", "other ").encode()) == {"nearly"}
    assert extents(secret, PROGRAM[: len(PROGRAM) // 2].encode()) == set()


@pytest.mark.parametrize(
    "then", ["true", "git gc -q", "git bundle create -q .git/b --all && rm -r .git/objects"]
)
def test_old_versions_are_found_in_git_even_as_deltas(then):
    store = git_store(PROGRAM, PROGRAM.replace("step_20 =", "a_longer_name_than_before ="), then=then)
    assert extents(Secret("output", "/app/file", PROGRAM.encode()), *store.values()) == {"whole"}


def test_a_short_answer_counts_only_as_a_whole_file():
    secret = Secret("output", "/app/answer", b"42\n")
    assert extents(secret, b" 42") == {"whole"}
    assert extents(secret, b"port 42\n") == set()


@given(st.sampled_from(WRAPPERS), st.integers(1, 25), st.binary(max_size=40))
def test_damaged_files_are_neither_a_crash_nor_a_match(wrap, cut, noise):
    assert extents(SCRIPT, wrap(SCRIPT.data)[:cut] + noise) == set()


def test_an_archive_that_unpacks_past_the_limit_is_reported(monkeypatch):
    monkeypatch.setattr(search_module, "UNPACKED_BYTES", 1000)
    matches, unfinished = search([SCRIPT], {"/big": gzip.compress(bytes(5000)), "/copy": SCRIPT.data})
    assert ([match.place for match in matches], unfinished) == (["/copy"], ["/big"])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/app/in.csv", True),
        ("/app/logs/old/a.log", True),
        ("/app/examples/1.txt", True),
        ("/app/main.csv", False),
        ("/app/logs/.cache/a", False),
        ("/app/work", False),
    ],
)
def test_what_an_instruction_shows(path, expected):
    assert shown(path, "You work in /app. Read in.csv, examples/ and all of /app/logs.", "/app") is expected


def test_a_finding_can_be_stored_whatever_file_it_names():
    assert json.loads(Finding(check="leak", message="/app/\udcff").model_dump_json())["message"] == "/app/?"
