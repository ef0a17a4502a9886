import random
import stat

import pytest

from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import EXECUTABLE, MEGABYTE, File
from calibforge_sandbox.transfer import TransferError, download, read_file, upload, write_file
from tests.sandbox.support import output


async def test_any_bytes_make_the_round_trip(shell):
    await output(shell, "cd /; while sleep 0.01; do echo noise; done & PATH=")
    samples = [
        b"",
        b"\x00123\\c\\0'%s\x01\x7f\r\n\n",
        bytes(range(256)),
        random.Random(0).randbytes(MEGABYTE + 7),
    ]
    for data in samples:
        await write_file(shell, "new folder/it's $(here) é", data)
        assert await read_file(shell, "/app/new folder/it's $(here) é", 2 * MEGABYTE) == data


async def test_a_folder_makes_the_round_trip(shell):
    files = {"run.sh": File(b"echo hi\n", EXECUTABLE), "-a/b\nc": File(b"\xff\0"), "empty": File(b"")}
    await output(shell, "mkdir /data; touch /data/stale")
    await upload(shell, files, "/data", replace=True)
    assert await download(shell, "/data", MEGABYTE) == files
    await upload(shell, {"link": File(b"run.sh", stat.S_IFLNK), "hollow": File(b"", stat.S_IFDIR)}, "/data")
    assert await output(shell, "/data/link; ls -d /data/hollow/") == "hi\n/data/hollow/"


async def test_files_are_refused_unless_they_can_go_whole(shell):
    await output(shell, "printf 12345 > five; mkfifo pipe")
    assert await read_file(shell, "five", 5) == b"12345"
    with pytest.raises(TransferError, match="larger than 4 bytes"):
        await read_file(shell, "five", 4)
    for path in ("missing", "pipe", "/dev/zero", "/app"):
        with pytest.raises(TransferError, match="cannot read"):
            await read_file(shell, path, 100)
    for path in ("five/below", "pipe", "/app"):
        with pytest.raises(TransferError, match="cannot write"):
            await write_file(shell, path, b"x")


async def test_downloads_refuse_links_and_excess(shell):
    refusals = {
        "ln -s /etc/passwd out": "link",
        "mkfifo pipe": "pipe",
        "head -c 2000000 /dev/zero > big": "limit",
        "truncate -s 1T vast": "limit",
    }
    for command, cause in refusals.items():
        await output(shell, f"rm -rf /data; mkdir /data; cd /data; {command}")
        with pytest.raises(TaskError, match=cause):
            await download(shell, "/data", MEGABYTE)
    with pytest.raises(TransferError, match="cannot read"):
        await download(shell, "/missing", MEGABYTE)
