import errno
from pathlib import Path

import pytest

from calibforge.datasets.destination import staged_folder
from calibforge.errors import UsageError, WorkFailed
from tests.datasets.runs import rows, tree


async def test_an_earlier_export_is_replaced_whole(run, export):
    for number in range(8):
        run.retain(f"task-{number}")
    await export("harbor", "out")
    await export("llamafactory", "out")
    assert not list(Path("out").glob("task-*"))
    await export("sft", "data.jsonl", "--test-fraction", 0.5)
    assert Path("data.test.jsonl").exists()
    await export("sft", "data.jsonl")
    assert len(rows("data.jsonl")) == 8 and not Path("data.test.jsonl").exists()
    assert not list(Path().glob(".partial*"))


@pytest.mark.parametrize(
    ("format", "out", "theirs", "cause"),
    [
        ("harbor", "out", "out/one/notes.txt", "not written by an export"),
        ("harbor", "out", "out/README.md", "has changed"),
        ("sft", "data.jsonl", "data.jsonl", "has changed"),
        ("sft", "data.jsonl", "data.test.jsonl", "not written by an export"),
    ],
)
async def test_the_users_own_work_is_never_replaced(run, export, format, out, theirs, cause):
    run.retain("one")
    await export(format, out)
    Path(theirs).write_text("mine")
    error = await export(format, out, status=2)
    assert theirs in error and cause in error
    assert Path(theirs).read_text() == "mine"


@pytest.mark.parametrize(
    ("format", "out"),
    [("harbor", "."), ("harbor", "run"), ("atif", "mine"), ("sft", "mine"), ("sft", "mine/x"), ("sft", "")],
)
async def test_places_that_cannot_take_an_export(run, export, format, out):
    run.retain("one")
    Path("mine").write_text("mine")
    await export(format, out, status=2)
    assert Path("mine").read_text() == "mine" and run.folder.log.exists()


async def test_empty_places_and_links_are_used(run, export):
    run.retain("one")
    Path("empty.jsonl").touch()
    Path("disk").mkdir()
    Path("link").symlink_to("disk")
    await export("sft", "empty.jsonl")
    await export("sft", "link")
    assert Path("link").is_symlink() and rows("disk/train.jsonl") == rows("empty.jsonl") != []


def test_a_failed_export_leaves_the_last_one(tmp_path):
    with staged_folder(tmp_path / "out") as folder:
        (folder / "data").write_text("first")
    before = tree(tmp_path)
    with pytest.raises(WorkFailed, match="No space"), staged_folder(tmp_path / "out") as folder:
        (folder / "data").write_text("sec")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert tree(tmp_path) == before


def test_a_file_that_appears_during_the_export_is_kept(tmp_path):
    (out := tmp_path / "out").mkdir()
    with pytest.raises(UsageError, match="notes"), staged_folder(out):
        (out / "notes").write_text("mine")
    assert tree(tmp_path) == {"out/notes": b"mine"}
