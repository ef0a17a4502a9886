import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibforge.log import events as ev
from calibforge.monitoring.changes import MAX_DIFF_BYTES, compare
from calibforge_agents.records import Source
from calibforge_sandbox.files import EXECUTABLE, File
from tests.monitoring.runs import CONTROLS, MARKUP, cli, command, decided, output, rollout


def change(before, after, max_lines=None):
    blobs = {file.digest: file.data for file in (before, after)}
    old, new = ({"f": (file.digest, file.mode)} for file in (before, after))
    return compare(old, new, blobs.__getitem__, max_lines)


def test_the_story_has_sources_diffs_diagnoses_and_the_reason(run):
    name = "fix-cron-1234abcd"
    run.open(name)
    run.draft(name, 1, {"instruction.md": "Fix it.\nHint: look at TZ.\n", "same.txt": "same\n"})
    run.add(decided(name, "too_easy"), ev.RevisionOrdered(candidate=name, revision=1, reason="too_easy"))
    sources = (Source(url="https://example.com/cron", title="Cron"),)
    run.draft(name, 2, {"instruction.md": "Fix it.\n", "same.txt": "same\n"}, sources=sources)
    ids = run.job(name)
    run.add(command(ids, "crontab -l"), output(ids, "no crontab"), rollout("flash", False, **ids, revision=2))
    run.add(ev.Examined(candidate=name, job="", revision=2, rollout=ids["attempt"], diagnosis="Missed TZ."))
    run.add(ev.Retained(candidate=name, revision=2, rounds=2, tallies={"flash": ev.Tally(attempts=4)}))

    first, second = cli(run.folder, "show", "fix").stdout.split("Revision 2")
    assert "Cron <https://example.com/cron>" in first
    assert "Back to the author: too easy" in first
    assert "-Hint: look at TZ." in second
    assert "same.txt" not in second
    assert "diagnosis  Missed TZ." in second
    why = "Retained after 2 rounds: the strong solver passes and the weak one fails (flash 0/4)"
    assert why in " ".join(second.split())
    story = json.loads(cli(run.folder, "show", "fix", "--json").stdout)
    assert (story["id"], story["status"], story["instruction"]) == (name, "retained", "Fix it.\n")
    conversation = cli(run.folder, "show", "fix", "--attempt", str(ids["attempt"])).stdout
    assert conversation == "$ crontab -l\n│ no crontab\n"
    assert "has no attempt 999" in cli(run.folder, "show", "fix", "--attempt", "999", status=2).stderr


@pytest.fixture
def namesakes(run):
    for name in ("fix-cron", "fix-cron-1234abcd", "fix-dns-99887766"):
        run.open(name)
    run.add(ev.ClueQueued(candidate="waiting-1", clue=ev.Clue(text="later")))
    return run.folder


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("fix-cron", "fix-cron"),
        ("fix-d", "fix-dns-99887766"),
        ("1234ABCD", "fix-cron-1234abcd"),
        (" runs/main/tasks/fix-dns-99887766/", "fix-dns-99887766"),
        ("wait", "waiting-1"),
    ],
)
def test_an_id_may_be_shortened(namesakes, typed, found):
    assert json.loads(cli(namesakes, "show", typed, "--json").stdout)["id"] == found


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("fix", "several candidates: fix-cron, fix-cron-1234abcd"),
        ("%", "no candidate"),
        ("\udcff", "no candidate"),
        ("", "empty"),
    ],
)
def test_an_unclear_id_is_refused(namesakes, typed, cause):
    assert cause in cli(namesakes, "show", typed, status=2).stderr


@pytest.mark.parametrize(
    "arguments", [["tricky"], ["other"], ["tricky", "--attempt", "7"], ["tricky", "--json"]]
)
def test_outside_text_stays_text(tricky, arguments):
    printed = cli(tricky.folder, "show", *arguments).stdout
    assert "[/bold][red]x[/]" in printed
    assert not set(CONTROLS) & set(printed)
    assert "--json" not in arguments or MARKUP in json.loads(printed)["clue"]


def test_an_evaluated_task_has_a_story(evaluation):
    assert "flash #0 passed in 3 steps" in cli(evaluation.folder, "show", "My").stdout
    assert "no Dockerfile" in cli(evaluation.folder, "show", "broken").stdout


lines = st.lists(st.sampled_from(["a", "b", "c", "", "+d", "@@"]), max_size=40)


@given(lines, lines)
def test_a_diff_turns_the_old_file_into_the_new(old, new):
    changes = change(*(File("".join(f"{line}\n" for line in side).encode()) for side in (old, new)))
    patched, position = [], 0
    for line in changes[0].diff.split("\n") if changes else []:
        if line.startswith("@"):
            start, length = map(int, line.split()[1][1:].split(","))
            start -= bool(length)
            patched, position = patched + old[position:start], start
            continue
        if line[0] != "+":
            assert old[position] == line[1:]
            position += 1
        if line[0] != "-":
            patched.append(line[1:])
    assert patched + old[position:] == new


@pytest.mark.parametrize(
    ("after", "summary"),
    [
        (File(b"a\n", EXECUTABLE), "mode -rw-r--r-- to -rwxr-xr-x"),
        (File(b"\0\1"), "binary, 2 bytes"),
        (File(b"a" * (MAX_DIFF_BYTES + 1)), "too large to compare, 256,001 bytes"),
        (File(b"a"), "no line differs, 1 byte"),
    ],
)
def test_a_change_without_a_diff_says_why(after, summary):
    [found] = change(File(b"a\n"), after)
    assert (found.summary, found.diff) == (summary, "")


def test_a_shortened_diff_says_so():
    [found] = change(File(b""), File(b"x\n" * 100), max_lines=11)
    assert (found.summary, found.diff.splitlines()[-1]) == ("+100 -0", "… 90 more lines")
