"""Usage records and amendments.

Collector clocks are corrected from clocks.json (see calibrate.py); numbers restart
on reinstall; the desk stamps the wall clock of whoever acted.
"""

import json
import sqlite3
from collections import defaultdict, namedtuple
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

UTC = UTC
Record = namedtuple("Record", "when account units known")
Amendment = namedtuple("Amendment", "known action value")


def boots(book):
    """(collector, boot) -> [(sealed, known, rows)] for the first complete copy of each batch."""
    found = defaultdict(dict)
    for r in sorted(book.table("receipts.csv"), key=lambda r: r["received_at"]):
        lines = (book.path / "inbox" / r["file"]).read_text().splitlines()
        if not lines or lines[-1] != f"#end records={len(lines) - 3}":
            continue
        head = dict(f.split("=") for f in lines[0].split()[1:])
        found[r["collector"], head["boot"]].setdefault(
            head["sealed"],
            (head["sealed"], datetime.fromisoformat(r["received_at"]), [x.split(",") for x in lines[2:-1]]),
        )
    return {k: sorted(v.values()) for k, v in found.items()}


def reading(stamp, zone, last=0):
    """What the clock took the time to be, in epoch seconds."""
    wall = datetime.fromisoformat(stamp)
    if wall.tzinfo is None:
        wall = wall.replace(tzinfo=ZoneInfo(zone))
        if wall.timestamp() < last:
            wall = wall.replace(fold=1)
    return wall.timestamp()


def records(book):
    clocks = json.loads(Path(__file__).with_name("clocks.json").read_text())
    found = {}
    for (collector, boot), batches in boots(book).items():
        clock = clocks.get(f"{collector}/{boot}", {"zone": book.sites[collector].key, "runs": [[None, 0, 0]]})
        runs, last = list(clock["runs"]), 0
        for _, known, rows in batches:
            for number, stamp, account, units in rows:
                t = reading(stamp, clock["zone"], last)
                while len(runs) > 1 and (t > runs[0][0] or t < last):
                    runs.pop(0)
                    last = 0
                last = t
                when = datetime.fromtimestamp(t + runs[0][1] * t + runs[0][2], UTC)
                found[f"{collector}/{number}", boot] = Record(when, account, int(units), known)
    return found


def amendments(book, records):
    db = sqlite3.connect((book.path / "desk.sqlite").as_uri() + "?mode=ro", uri=True)
    postings = defaultdict(list)
    for login, since, zone in db.execute(
        "SELECT login, since, zone FROM postings JOIN offices USING (office)"
    ):
        postings[login].append((since, zone))

    def instant(stamp, login):
        zone = max(p for p in postings[login] if p[0] <= stamp)[1]
        return datetime.fromisoformat(stamp).replace(tzinfo=ZoneInfo(zone)).astimezone(UTC)

    holders = defaultdict(list)
    for key, record in records.items():
        holders[key[0]].append((record.known, key))
    rows = sorted(
        (instant(entered, agent), ref, instant(decided, supervisor), action, value)
        for ref, entered, agent, decided, supervisor, action, value in db.execute(
            "SELECT record_ref, entered_at, entered_by, decided_at, decided_by, action, value"
            " FROM amendments WHERE status = 'approved'"
        )
    )
    db.close()
    found = defaultdict(list)
    for entered, ref, known, action, value in rows:
        key = max(h for h in holders[ref] if h[0] <= entered)[1]
        found[key].append(Amendment(known, action, value))
    return found
