import pytest
from host import Host


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path)
    host.write(5)
    return host


def busy_hours(host, rotations):
    for _ in range(rotations):
        host.write(3)
        host.rotate()


def test_an_unfinished_record_waits(host):
    host.append(b"42 refunded 3,00 \xe2\x82")
    host.ship_and_check()
    host.append(b"\xac\n")
    host.ship_and_check()


def test_records_written_just_before_a_rotation(host):
    host.ship_and_check()
    busy_hours(host, 1)
    host.write(9)
    host.ship_and_check()


@pytest.mark.parametrize("rotations", [11, 16], ids=["within what is kept", "beyond what is kept"])
def test_catching_up_after_maintenance(host, rotations):
    host.ship_and_check()
    busy_hours(host, rotations)
    # Only 14 rotated logs stay on disk, with three new records in each.
    host.unshipped = b"".join(host.unshipped.splitlines(keepends=True)[-14 * 3 :])
    host.ship_and_check()


def test_a_first_run_on_an_empty_log_keeps_its_place(host):
    busy_hours(host, 2)
    host.ship_and_check()
    busy_hours(host, 2)
    host.ship_and_check()
