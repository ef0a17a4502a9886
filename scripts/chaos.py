"""The same candidates twice, in real containers with scripted models: once calm, and once with 30% provider
errors, SIGKILLs at random moments and containers removed at random. The verdicts must be the same.

usage: python -m scripts.chaos [CANDIDATES [KILLS]]
"""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from aiohttp import web

from calibforge.log import events as ev
from calibforge.log.folder import RunFolder
from calibforge.log.reader import LogReader
from calibforge_sandbox.files import digest
from calibforge_sandbox.task import Task
from tests.commands import events, owned, start
from tests.provider import config_text, error, provider_thread, small_world

# What each revision turns out to be, with weights. See `small_world`.
PLOTS = {
    "split": 70,
    "easy,split": 6,
    "hard,split": 6,
    "invalid,split": 6,
    "easy,same": 4,
    "hard": 3,
    "invalid": 35,
    "quit": 70,
}
TROUBLES = [
    lambda: error(500),
    lambda: error(503),
    lambda: error(429),
    lambda: error(402, "Insufficient Balance"),
    lambda: error(200, code=502),
    lambda: web.json_response({"choices": []}),
    lambda: web.Response(text="<html>Bad gateway</html>"),
    lambda: web.json_response({"choices": [{"message": {"content": ""}, "finish_reason": "aborted"}]}),
]
REMOVAL_SECONDS = 10


def prepare(folder, url, candidates):
    rng = random.Random(1)
    plots = rng.choices(list(PLOTS), list(PLOTS.values()), k=candidates)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=8)) for _ in plots]
    folder.mkdir()
    (folder / "clues.txt").write_text(
        "".join(f"{word} {plot}\n" for word, plot in zip(words, plots, strict=True))
    )
    tables = "[distillation]\nattempts = 1\n[limits]\nopen_candidates = 4"
    (folder / "config.toml").write_text(config_text(url, tables, "max_rounds = 2\nmax_repairs = 1"))


def launch(folder):
    return start("run", "--clues", "clues.txt", "--dir", "run", cwd=folder)


def count(run, table):
    if not RunFolder(run).log.exists():
        return 0
    with LogReader(RunFolder(run)) as reader:
        return reader.query(f"SELECT count(*) FROM {table}")[0][0]


def storm(folder, kills, candidates):
    """Kills come at random points of progress, plus a random delay; every fifth comes during start-up."""
    rng, run, counts = random.Random(2), folder / "run", Counter()
    points = sorted(rng.randrange(candidates * 9 // 10) for _ in range(kills))
    daemon, next_removal = launch(folder), time.monotonic() + REMOVAL_SECONDS
    try:
        while daemon.poll() is None:
            time.sleep(0.1)
            during_start = counts["kills"] % 5 == 4
            if counts["kills"] < kills and (
                during_start or count(run, "candidates") > points[counts["kills"]]
            ):
                time.sleep(rng.uniform(0, 3 if during_start else 2))
                seen = count(run, "events")
                daemon.kill()
                daemon.wait()
                assert count(run, "events") >= seen, "an event was lost"
                counts["kills"] += 1
                daemon = launch(folder)
            elif (
                time.monotonic() > next_removal and count(run, "events") and (containers := owned(run, "ps"))
            ):
                removal = subprocess.run(["docker", "rm", "-f", rng.choice(containers)], capture_output=True)
                counts["containers removed"] += removal.returncode == 0
                next_removal = time.monotonic() + rng.expovariate(1 / REMOVAL_SECONDS)
        assert daemon.returncode == 0, (folder / "output").read_text()[-3000:]
    finally:
        daemon.kill()
    return counts


def verdicts(run):
    rollouts = events(run, ev.RolloutFinished)
    assert len({rollout.job for rollout in rollouts}) == len(rollouts), "a finished job was repeated"
    with LogReader(RunFolder(run)) as reader:
        assert reader.query("SELECT count(*) FROM events")[0][0] == reader.last_seq(), "the log has a gap"
    return {
        "rollouts": {rollout.job: rollout.verdict.outcome for rollout in rollouts},
        "validations": {event.job: event.validation.valid for event in events(run, ev.Validated)},
        "rounds": {(event.candidate, event.round): event.outcome for event in events(run, ev.RoundDecided)},
        "dropped": {event.candidate: event.reason for event in events(run, ev.Discarded)},
        "tasks": {task.name: digest(Task.load(task).files) for task in (run / "tasks").iterdir()},
        "left behind": dict.fromkeys(owned(run, "ps") + owned(run, "images"), str(run)),
    }


def main(candidates=200, kills=50):
    root, rng, calls = Path(tempfile.mkdtemp(prefix="calibforge-chaos-")), random.Random(3), Counter()
    print(f"Working in {root}", flush=True)

    def unreliable(request):
        calls[failing := rng.random() < 0.3] += 1
        return rng.choice(TROUBLES)() if failing else small_world(request)

    with (
        provider_thread(small_world, recording=False) as steady,
        provider_thread(unreliable, recording=False) as shaky,
    ):
        prepare(root / "calm", steady.url, candidates)
        prepare(root / "storm", shaky.url, candidates)
        # Side by side, so that a sweep which took another run's containers would show.
        neighbour = launch(root / "calm")
        try:
            counts = storm(root / "storm", kills, candidates)
            assert neighbour.wait() == 0, (root / "calm/output").read_text()[-3000:]
        finally:
            neighbour.kill()
    assert not events(root / "calm/run", ev.JobFaulted), "the calm run was disturbed"
    calm, stormy = verdicts(root / "calm/run"), verdicts(root / "storm/run")
    faults = Counter(fault.source for fault in events(root / "storm/run", ev.JobFaulted))
    print(f"{dict(counts)}; {calls[True]} of {calls.total()} model calls failed; faults {dict(faults)}")
    for what in calm:
        differences = sorted(calm[what].items() ^ stormy[what].items())
        print(
            f"{what}: {len(calm[what])} calm, {len(stormy[what])} stormy, {len(differences)} differ",
            *differences[:10],
        )
    return calm == stormy and counts["kills"] == kills


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else "the runs differ, or there were too few kills")
