"""Append a log's new records to the audit spool. See README.md."""

import gzip
import sys
from pathlib import Path


def newest_first(log):
    yield log.read_bytes()
    if (previous := Path(f"{log}.1")).exists():
        yield previous.read_bytes()
    age = 2
    while (packed := Path(f"{log}.{age}.gz")).exists():
        yield gzip.decompress(packed.read_bytes())
        age += 1


def ship(log, spool, state):
    # Records are unique, so the last one shipped marks the place, whichever file now holds it.
    last = state.read_bytes() if state.exists() else None
    fresh = []
    for data in newest_first(log):
        records = [line + b"\n" for line in data.split(b"\n")[:-1]]
        if last in records:
            fresh[:0] = records[records.index(last) + 1 :]
            break
        fresh[:0] = records
    with spool.open("ab") as out:
        out.writelines(fresh)
    if fresh:
        state.write_bytes(fresh[-1])


if __name__ == "__main__":
    ship(*map(Path, sys.argv[1:]))
