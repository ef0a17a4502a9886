"""Logs as releases wrote them, from scripted models. A new format adds a file here; none is ever remade."""

import json
import lzma
from pathlib import Path

import pytest

from tests.commands import calibforge, json_lines
from tests.provider import config_text, provider_thread, small_world

KEPT = ["alpha-easy-split-7d700443", "bravo-invalid-split-fa52e559"]


@pytest.fixture
def command(tmp_path):
    (tmp_path / "run").mkdir()
    stored = Path(__file__).with_name("format-1.sqlite.xz")
    (tmp_path / "run/events.sqlite").write_bytes(lzma.decompress(stored.read_bytes()))
    return lambda *arguments: calibforge(*arguments, "--dir", "run", cwd=tmp_path, check=True).stdout


def test_every_event_is_read_and_exported(command, tmp_path):
    events = json_lines(command("attach", "--json", "--no-follow"))
    status = json.loads(command("status", "--json"))
    command("export", "--format", "sft", "--out", "sft.jsonl")

    assert [event["seq"] for event in events] == list(range(1, 277))
    assert (status["retained"], status["discarded"], round(status["usd"], 4)) == (2, 2, 0.0549)
    assert len(json_lines((tmp_path / "sft.jsonl").read_text())) == 2


def test_a_daemon_carries_on_without_paying_again(command, tmp_path):
    (tmp_path / "clues.txt").write_text("alpha easy,split\ncharlie quit\n")
    with provider_thread(small_world) as server:
        (tmp_path / "config.toml").write_text(config_text(server.url))
        command("run", "--clues", "clues.txt")

    assert server.requests == []
    assert sorted(task.parent.name for task in tmp_path.glob("run/tasks/*/task.toml")) == KEPT
