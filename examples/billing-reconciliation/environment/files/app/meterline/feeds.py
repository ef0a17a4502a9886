"""Usage records and amendments."""

import sqlite3
from collections import defaultdict, namedtuple
from datetime import UTC, datetime

Record = namedtuple("Record", "when account units known")
Amendment = namedtuple("Amendment", "known action value")


def records(book):
    found = {}
    for receipt in book.table("receipts.csv"):
        known = datetime.fromisoformat(receipt["received_at"])
        collector = receipt["collector"]
        for line in (book.path / "inbox" / receipt["file"]).read_text().splitlines():
            try:
                number, stamp, account, units = line.split(",")
                when, units = datetime.fromisoformat(stamp), int(units)
            except ValueError:
                continue
            if when.tzinfo is None:
                when = when.replace(tzinfo=book.sites[collector])
            found.setdefault(f"{collector}/{number}", Record(when, account, units, known))
    return found


def amendments(book):
    db = sqlite3.connect((book.path / "desk.sqlite").as_uri() + "?mode=ro", uri=True)
    found = defaultdict(list)
    for ref, decided, action, value in db.execute(
        "SELECT record_ref, decided_at, action, value FROM amendments"
        " WHERE status = 'approved' ORDER BY decided_at"
    ):
        known = datetime.fromisoformat(decided).replace(tzinfo=UTC)
        found[ref].append(Amendment(known, action, value))
    db.close()
    return found
