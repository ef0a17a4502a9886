import pytest
from host import Host


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path)
    host.write(5)
    return host


def test_an_unfinished_record_waits(host):
    host.append(b"42 refunded 3,00 \xe2\x82")
    host.ship_and_check()
    host.append(b"\xac\n")
    host.ship_and_check()


@pytest.mark.parametrize("records", [2, 9])
def test_a_new_log_is_shipped_from_its_start(host, records):
    host.ship_and_check()
    host.rotate()
    host.write(records)
    host.ship_and_check()
