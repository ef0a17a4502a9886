import socket
import sys
import threading
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from calibforge.config import MetricsSettings
from calibforge.errors import UsageError
from calibforge.monitoring.metrics import serve_metrics
from tests.monitoring.runs import TRICKY, spent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def scrape(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_each_scrape_shows_the_log_as_it_is_and_the_port_is_let_go(tricky):
    port = free_port()
    with serve_metrics(MetricsSettings(port=port), tricky.folder):
        samples = scrape(port)
        assert samples["calibforge_candidates", "retained"] == 1
        assert samples["calibforge_model_calls_total", TRICKY] == 1
        assert samples["calibforge_spent_usd_total", "solver"] == 1
        tricky.add(spent({"job": ""}, 2))
        assert scrape(port)["calibforge_spent_usd_total", "solver"] == 3
    socket.create_server(("127.0.0.1", port)).close()


def test_a_taken_port_is_a_usage_error(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = MetricsSettings(port=taken.getsockname()[1])
        with pytest.raises(UsageError, match=r"metrics\.port"), serve_metrics(settings, run.folder):
            pass


def test_nothing_is_served_by_default(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    threads = threading.enumerate()
    with serve_metrics(MetricsSettings(), run.folder):
        assert set(threading.enumerate()) <= set(threads)
