import json
import signal
import subprocess
import sys
from contextlib import aclosing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibforge.errors import UsageError
from calibforge.log import events as ev
from calibforge.log.bus import open_bus
from calibforge.log.reader import LogReader
from calibforge.monitoring.lines import describe
from calibforge.monitoring.stream import Cursor, follow
from calibforge.monitoring.transcript import passages
from tests.monitoring.runs import CONTROLS, MARKUP, cli, opened


def attached(folder, *arguments):
    printed = cli(folder, "attach", "--json", "--no-follow", *arguments).stdout
    return [json.loads(line) for line in printed.splitlines()]


def test_json_has_every_event_after_since_with_no_gap(simulated):
    with LogReader(simulated) as reader:
        last = reader.last_seq()
    events = attached(simulated, "--since", str(last - 2000))
    assert [event["seq"] for event in events] == list(range(last - 1999, last + 1))
    assert all({"at", "kind", "candidate"} <= set(event) for event in events)
    assert attached(simulated, "--since", str(last)) == []


def test_filters_by_kind_and_by_the_start_of_an_id(tricky):
    events = attached(tricky.folder, "--candidate", "oth", "--kind", "retained, discarded", "--kind", "spent")
    assert [(event["candidate"], event["kind"]) for event in events] == [("other", "discarded")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--kind", "retaned"], "no event kind 'retaned'"),
        (["--candidate", "nobody"], "matches 'nobody'"),
        (["--since", "9" * 30], "past the end"),
    ],
)
def test_a_filter_that_can_never_match_is_refused(tricky, arguments, cause):
    assert cause in cli(tricky.folder, "attach", *arguments, status=2).stderr


def test_every_kind_is_one_safe_line_and_noise_is_left_out_unless_asked(tricky):
    assert {event["kind"] for event in attached(tricky.folder)} == set(ev.KINDS)
    everything = cli(tricky.folder, "attach", "--no-follow", "--all").stdout
    assert len(everything.splitlines()) == tricky.seq
    assert MARKUP in everything
    assert not set(CONTROLS) & set(everything)
    assert len(cli(tricky.folder, "attach", "--no-follow").stdout.splitlines()) == tricky.seq - 3


@given(st.text(), st.text())
def test_any_tool_call_is_one_printable_line(arguments, content):
    call = {"function": {"name": "execute_bash", "arguments": arguments}}
    event = ev.MessageAdded(job="j", message={"role": "assistant", "content": content, "tool_calls": [call]})
    line = describe(ev.Record(1, 0, event))
    assert len(line.splitlines()) == 1
    assert not set(CONTROLS) & set(line)


def test_an_edit_reads_as_its_command_and_path():
    arguments = json.dumps({"command": "create", "path": "/app/a.py", "file_text": "x = 1"})
    message = {
        "role": "assistant",
        "tool_calls": [{"function": {"name": "str_replace_editor", "arguments": arguments}}],
    }
    assert [passage.text for passage in passages(message)] == ["create /app/a.py\nfile_text: x = 1"]


@settings(max_examples=20)
@given(
    st.integers(0, 20_000),
    st.integers(7, 400),
    st.sets(st.sampled_from(ev.MILESTONE_KINDS), min_size=1, max_size=2),
)
def test_a_cursor_misses_and_repeats_nothing_at_any_page_size(simulated, since, limit, kinds):
    with LogReader(simulated) as reader:
        cursor, seen = Cursor(reader, since, kinds=kinds), []
        while page := cursor.read(limit):
            seen += [record.seq for record in page]
        rows = reader.query(
            "SELECT seq, kind FROM events INDEXED BY events_by_kind WHERE kind NOT IN ('message', 'spent')"
        )
    assert seen == sorted(seq for seq, kind in rows if kind in kinds and seq > since)


async def test_follow_outlasts_a_restart(run):
    async with aclosing(follow(run.folder.path, kinds=["candidate_opened"])) as records:
        for name in ("before", "after"):
            with run.folder.claim():
                async with open_bus(run.folder) as bus:
                    published = await bus.publish(ev.RunStarted(), opened(name))
                    assert await anext(records) == published


async def test_follow_can_end_with_the_log_and_names_a_wrong_folder(tricky, tmp_path):
    assert [r.seq async for r in follow(str(tricky.folder.path), since=3, wait=False)] == [
        *range(4, tricky.seq + 1)
    ]
    with pytest.raises(UsageError, match="no run in"):
        await anext(follow(tmp_path))


@pytest.mark.parametrize("ending", ["interrupt", "closed pipe"])
def test_piped_it_follows_until_told_to_end(run, ending):
    run.start()
    arguments = [sys.executable, "-m", "calibforge", "attach", "--dir", run.folder.path]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "run started" in process.stdout.readline()
            assert "No daemon is running" in process.stderr.readline()
            run.open("late")
            assert "late: opened" in process.stdout.readline()
            process.send_signal(signal.SIGINT) if ending == "interrupt" else process.stdout.close()
            assert (process.wait(30), process.stderr.read()) == (0, "")
        finally:
            process.kill()


def test_help_imports_nothing_heavy():
    script = """if True:
        import sys
        from calibforge.cli import main
        for name in ("attach", "status", "show", "report"):
            main([name, "--help"], standalone_mode=False)
        sys.exit(" ".join({"pydantic", "rich", "textual", "plotly", "anyio"} & set(sys.modules)) or 0)
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
