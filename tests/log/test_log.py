import sqlite3
from contextlib import closing

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibforge.errors import UsageError
from calibforge.log import events as ev
from calibforge.log.bus import create_log, open_bus
from calibforge.log.folder import RunFolder
from calibforge.log.reader import LogReader
from calibforge_sandbox.files import EXECUTABLE, File


def paused(number):
    return ev.WorkPaused(scope=str(number), cause="'); DROP TABLE events; --\0\x1b é")


async def test_an_event_is_stored_before_any_subscriber_sees_it(tmp_path):
    seen = []
    async with open_bus(folder := RunFolder(tmp_path)) as bus:
        with LogReader(folder) as reader:
            bus.subscribe(lambda record: seen.append(reader.page(record.seq - 1, limit=1) == [record]))
            async with anyio.create_task_group() as group:
                for number in range(50):
                    group.start_soon(bus.publish, paused(number))
    assert seen == [True] * 50


async def test_cancelled_publishers_and_a_cancelled_daemon_lose_nothing(tmp_path):
    folder = RunFolder(tmp_path)
    for start in (0, 2):
        with anyio.CancelScope() as scope:
            async with open_bus(folder) as bus:
                bus.post(paused(start))
                scope.cancel()
                await bus.publish(paused(start + 1))
    with LogReader(folder) as reader:
        assert [(record.seq, record.event) for record in reader.records()] == [
            (n + 1, paused(n)) for n in range(4)
        ]


async def test_files_are_stored_once_and_come_back_whole(tmp_path):
    files = {"a": File(b"\0\xff"), "b/c": File(b"\0\xff", EXECUTABLE)}
    async with open_bus(folder := RunFolder(tmp_path)) as bus:
        manifest = bus.keep_folder(files)
        await bus.publish(paused(0))
    with LogReader(folder) as reader:
        assert reader.files(manifest) == files
        assert reader.query("SELECT count(*) FROM blobs") == [(1,)]


def test_a_newer_format_and_a_foreign_file_are_refused(tmp_path):
    create_log((folder := RunFolder(tmp_path)).log)
    with closing(sqlite3.connect(folder.log)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(UsageError, match="Upgrade CalibForge"):
        LogReader(folder)
    folder.log.write_text("not a database at all")
    with pytest.raises(UsageError, match="cannot read"):
        LogReader(folder)


def test_one_daemon_at_a_time(tmp_path):
    with (folder := RunFolder(tmp_path)).claim():
        assert folder.in_use
        with pytest.raises(UsageError, match="already running"), folder.claim():
            pass
    assert not folder.in_use


@given(st.text(min_size=1))
def test_any_clue_gives_a_safe_folder_name(text):
    name = ev.Clue(text=text).id
    assert name.replace("-", "").isalnum()
    assert name.isascii()
    assert name[0] != "-"
    assert name == ev.Clue(text=f" {text}\n").id


async def test_text_that_is_not_unicode_cannot_stop_the_log(tmp_path):
    async with open_bus(folder := RunFolder(tmp_path)) as bus:
        await bus.publish(ev.MessageAdded(job="j", message={"content": "caf\udce9"}))
    with LogReader(folder) as reader:
        assert reader.transcript(None, 0) == [{"content": "caf?"}]


async def test_a_query_in_another_thread_does_not_hide_new_events(tmp_path):
    slow = (
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 200000) SELECT id FROM run, n"
    )
    async with open_bus(folder := RunFolder(tmp_path)) as bus:
        with LogReader(folder) as reader:
            async with anyio.create_task_group() as group:
                group.start_soon(anyio.to_thread.run_sync, reader.query, slow)
                for number in range(20):
                    assert (await bus.publish(paused(number))).seq == reader.last_seq()
