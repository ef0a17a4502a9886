import io
import os
import stat
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import (
    EXECUTABLE,
    MEGABYTE,
    PLAIN,
    File,
    digest,
    from_tar,
    read_folder,
    to_tar,
    write_folder,
)

NAMES = st.text("ab '\n-é", min_size=1, max_size=4)
PATHS = st.builds(lambda folders, name: "/".join([*folders, f"{name}.f"]), st.lists(NAMES, max_size=2), NAMES)
TREES = st.dictionaries(PATHS, st.builds(File, st.binary(), st.sampled_from([PLAIN, EXECUTABLE])), max_size=5)


@given(TREES)
def test_files_survive_a_disk_and_an_archive(files):
    with tempfile.TemporaryDirectory() as folder:
        write_folder(files, Path(folder, "t"))
        assert read_folder(Path(folder, "t"), MEGABYTE) == files
    assert from_tar(to_tar(files), MEGABYTE) == files


def test_the_digest_covers_names_content_and_modes():
    variants = [{"a": File(b"1")}, {"b": File(b"1")}, {"a": File(b"2")}, {"a": File(b"1", EXECUTABLE)}]
    assert len(set(map(digest, variants))) == 4


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(OSError):
        write_folder({"a": File(b""), "a/b": File(b"")}, tmp_path / "t")
    assert list(tmp_path.iterdir()) == []


def test_an_oversized_folder_is_refused_without_being_read(tmp_path):
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(TaskError, match="limit of 1 MB"):
        read_folder(tmp_path, MEGABYTE)


def test_a_pipe_is_refused_instead_of_waited_on(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(TaskError, match="pipe"):
        read_folder(tmp_path, MEGABYTE)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"../a": File(b"")}, "leaves its folder"),
        ({"/a": File(b"")}, "leaves its folder"),
        ({"a": File(b"b", stat.S_IFLNK | 0o777)}, "link"),
        ({"a": File(bytes(MEGABYTE + 1))}, "limit"),
    ],
)
def test_unsafe_archives_are_refused(files, cause):
    with pytest.raises(TaskError, match=cause):
        from_tar(to_tar(files), MEGABYTE)


def test_hard_links_count_towards_the_limit():
    buffer = io.BytesIO(to_tar({"a": File(bytes(MEGABYTE // 2))}))
    with tarfile.open(fileobj=buffer, mode="a") as archive:
        for name in "bc":
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.LNKTYPE, "a"
            archive.addfile(link)
    with pytest.raises(TaskError, match="limit"):
        from_tar(buffer.getvalue(), MEGABYTE)
