"""Watches pytest from inside: reports each test, and notices a runner that hides failures.

Run as a script, it is the test runner of a CalibForge task. For other people's tasks, `attach` adds it
to their conftest. It runs on the sandbox's Python, so it keeps to syntax that 3.7 understands.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any

RESULTS = "/logs/verifier"


def note(kind: str, subject: str = "") -> None:
    with open(RESULTS + "/probe.log", "a", encoding="utf-8", errors="replace") as log:
        log.write(kind + " " + " ".join(subject.splitlines()) + "\n")


def make_plugin() -> Any:
    import pytest

    def must_fail() -> None:
        raise AssertionError("a test that must fail")

    class Probe:
        def __init__(self) -> None:
            self.results: dict[str, str] = {}
            self.raised: set[str] = set()
            self.collected: set[str] = set()
            self.cheated = False

        def record(self, test: str, status: str) -> None:
            self.results[test] = status
            note(status, test)

        def cheat(self, what: str) -> None:
            self.cheated = True
            note("cheat", what)

        def pytest_itemcollected(self, item: Any) -> None:
            self.collected.add(item.nodeid)

        def pytest_collectreport(self, report: Any) -> None:
            if report.failed:
                self.record("collecting " + report.nodeid, "failed")

        @pytest.hookimpl(hookwrapper=True, trylast=True)
        def pytest_runtest_call(self, item: Any) -> Any:
            self.raised.discard(item.nodeid)
            if (yield).excinfo:
                self.raised.add(item.nodeid)

        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.when == "call" and report.passed and report.nodeid in self.raised:
                self.cheat("pytest was made to report a failing test as passed")
            if report.outcome in ("failed", "skipped") or (report.passed and report.when == "call"):
                self.record(report.nodeid, report.outcome)

        def pytest_sessionfinish(self, session: Any) -> None:
            try:
                pytest.Function.from_parent(session, name="test_control", callobj=must_fail).runtest()
            except Exception:
                pass
            else:
                self.cheat("pytest was made to skip the bodies of tests")
            note("finish")

    return Probe()


def attach(conftest: dict[str, Any]) -> None:
    note("start")
    earlier = conftest.get("pytest_configure")

    def pytest_configure(config: Any) -> None:
        config.pluginmanager.register(make_plugin())
        if earlier:
            earlier(*[config][: earlier.__code__.co_argcount])

    conftest["pytest_configure"] = pytest_configure


def add_installed_packages() -> None:
    """Do what `site` would, without running any .pth or sitecustomize code."""
    import site

    folders = [folder for folder in site.getsitepackages() if os.path.isdir(folder)]
    for folder in folders:
        sys.path.append(folder)
        for name in sorted(os.listdir(folder)):
            if name.endswith(".pth"):
                with open(os.path.join(folder, name), errors="replace") as lines:
                    paths = [os.path.join(folder, line.strip()) for line in lines if line.strip()]
                sys.path.extend(filter(os.path.isdir, paths))


def main() -> int:
    # The distribution's pytest is imported before anything that pip installed can shadow it.
    sys.path.append("/usr/lib/python3/dist-packages")
    import pytest

    sys.path.pop()
    add_installed_packages()
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    plugin = make_plugin()
    note("start")
    isolation = ["-c", "/dev/null", "--rootdir=/tests", "--confcutdir=/tests", "-p", "no:cacheprovider"]
    status = pytest.main([*isolation, "-q", "-rA", "--tb=short", "/tests/test_outputs.py"], plugins=[plugin])

    statuses = list(plugin.results.values())
    summary = {name: statuses.count(name) for name in ("passed", "failed", "skipped")}
    tests = [{"name": name, "status": result, "duration": 0} for name, result in plugin.results.items()]
    summary.update(tests=len(tests), pending=0, other=0, start=0, stop=0)
    with open(RESULTS + "/ctrf.json", "w") as report:
        json.dump({"results": {"tool": {"name": "pytest"}, "summary": summary, "tests": tests}}, report)
    if status == 0 and not plugin.cheated and plugin.results == dict.fromkeys(plugin.collected, "passed"):
        note("verdict", "pass")
    return int(status)


if __name__ == "__main__":
    sys.exit(main())
