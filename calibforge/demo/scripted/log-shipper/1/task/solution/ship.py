"""Append a log's new records to the audit spool. See README.md."""

import sys
from pathlib import Path


def ship(log, spool, state):
    # Records are unique, so the last one shipped marks the place.
    last = state.read_bytes() if state.exists() else None
    records = [line + b"\n" for line in log.read_bytes().split(b"\n")[:-1]]
    fresh = records[records.index(last) + 1 :] if last in records else records
    with spool.open("ab") as out:
        out.writelines(fresh)
    if fresh:
        state.write_bytes(fresh[-1])


if __name__ == "__main__":
    ship(*map(Path, sys.argv[1:]))
