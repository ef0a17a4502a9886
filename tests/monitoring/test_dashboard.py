import re
from contextlib import asynccontextmanager

import anyio
import pytest

from calibforge.log import events as ev
from calibforge.log.reader import LogReader
from calibforge.monitoring.dashboard import app as dashboard
from calibforge.monitoring.dashboard.activity import list_candidates, list_conversations
from calibforge.monitoring.lines import READABLE_KINDS
from calibforge.monitoring.stream import Cursor
from tests.monitoring.runs import CONTROLS, command, decided, opened, output, rollout, spent


@pytest.fixture(autouse=True)
def quick_refresh(monkeypatch):
    monkeypatch.setattr(dashboard, "_REFRESH_SECONDS", 0.2)


class Terminal:
    def __init__(self, pilot):
        self.app, self.press = pilot.app, pilot.press

    async def shows(self, *texts, without=None):
        """Wait until the screen holds all of `texts`, and return it."""
        with anyio.move_on_after(20):
            while True:
                screen = "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())
                if all(text in screen for text in texts) and not (without and without in screen):
                    return screen
                await anyio.sleep(0.03)
        pytest.fail(f"expected {texts} without {without} in\n{screen}")


@asynccontextmanager
async def attach(folder, size=(80, 24), since=None):
    with LogReader(folder) as reader:
        app = dashboard.Dashboard(Cursor(reader, since or 0, kinds=READABLE_KINDS), replay=since is not None)
        async with app.run_test(size=size) as pilot:
            yield Terminal(pilot)


async def test_it_follows_a_rollout_command_by_command_and_outlasts_a_restart(run):
    async with attach(run.folder) as terminal:
        await terminal.shows("nothing has run")
        with run.folder.claim():
            run.start(budget_usd=50, demo=True)
            run.add(opened("fix-cron"), decided("fix-cron", "too_easy"), decided("fix-cron", "too_hard", 2))
            ids = run.job("fix-cron")
            run.add(spent(ids, 1.5), command(ids, "crontab -l"))
            await terminal.shows(
                "running", "DEMO", "$1.50/$50", "flash ok", "solving: flash", "▽▲", "round 2"
            )
            await terminal.press("enter")
            await terminal.shows("$ crontab -l")
            run.add(output(ids, "no crontab"), command(ids, "date"))
            assert (await terminal.shows("│ no crontab", "$ date")).count("crontab -l") == 1

            run.add(rollout("flash", False, **ids))
            run.add(command(run.job("fix-cron", "pro"), "cat /etc/timezone"))
            await terminal.shows("$ cat /etc/timezone", without="crontab")
            await terminal.press("up")
            await terminal.shows("$ crontab -l", "failed in 3 steps", without="following")
            await terminal.press("escape")
        await terminal.shows("killed")
        with run.folder.claim():
            run.start()
            await terminal.shows("running", "waiting")


async def test_a_replay_waits_for_its_reader_and_misses_nothing(run):
    run.add(*(ev.WorkResumed(scope=f"n{number}") for number in range(1, 251)))
    async with attach(run.folder, since=20) as terminal:
        await terminal.shows("(n21)", "held at 120")
        pane = terminal.app.screen.events
        pane.show_end()
        await terminal.shows("held at 220")
        pane.show_end()
        await terminal.shows("held at 250")
        assert re.findall(r"\(n(\d+)\)", "".join(line.text for line in pane.lines)) == [
            *map(str, range(21, 251))
        ]
        await terminal.press("l")
        run.add(ev.WorkResumed(scope="live"))
        await terminal.shows("(live)", without="held")


async def test_search_and_filters(run):
    run.add(opened("apple"), opened("pear"), decided("apple", "inverted"), decided("pear", "too_hard"))
    async with attach(run.folder) as terminal:
        await terminal.shows("2 open", "1 ◆", "1 ▲")
        await terminal.press("slash", "P", "e", "enter")
        await terminal.shows("1 ▲", without="1 ◆")
        await terminal.press("c")
        await terminal.shows("progress of pear", "opened: about pear", without="apple")
        await terminal.press("k")
        await terminal.shows("decisions of pear", "round 1", without="opened: about")


async def test_outside_text_stays_text_on_every_screen(tricky):
    async with attach(tricky.folder, size=(200, 50)) as terminal:
        screens = [await terminal.shows("[/bold][red]x[/]", "dropped: faults")]
        await terminal.press("down", "enter")
        screens.append(await terminal.shows(r"│ \x1b]0;title\x07", "[/bold][red]x[/]"))
        await terminal.press("s")
        screens.append(await terminal.shows("Revision 2", "[/bold][red]x[/]"))
    assert not set(CONTROLS) & set("".join(screens))


async def test_an_evaluation_can_be_watched(evaluation):
    async with attach(evaluation.folder) as terminal:
        await terminal.shows("eval", "$0.50", "My Task   ", "task   ")
        await terminal.press("enter")
        await terminal.shows("$ ls", "passed in 3 steps")


def test_a_job_is_in_flight_until_its_own_result_or_a_restart(run):
    def seen():
        [view], [conversation] = list_candidates(reader), list_conversations(reader, "a")
        return view.doing, conversation.outcome

    with LogReader(run.folder) as reader, run.folder.claim():
        run.start()
        run.open("a")
        ids = run.job("a")
        run.add(command(ids, "ls"), rollout("flash", True, **ids | {"job": "another"}))
        assert seen() == ("solving: flash", "running")
        run.start()
        assert seen() == ("waiting", "interrupted")
