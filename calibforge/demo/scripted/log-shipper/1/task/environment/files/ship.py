"""Append a log's new records to the audit spool. See README.md."""

import json
import sys
from pathlib import Path


def ship(log, spool, state):
    offset = json.loads(state.read_text())["offset"] if state.exists() else 0
    fresh = log.read_bytes()[offset:]
    with spool.open("ab") as out:
        out.write(fresh)
    state.write_text(json.dumps({"offset": offset + len(fresh)}))


if __name__ == "__main__":
    ship(*map(Path, sys.argv[1:]))
