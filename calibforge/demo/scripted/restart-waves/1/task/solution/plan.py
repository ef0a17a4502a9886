"""Print the waves in which to restart services. See README.md."""

import json
import sys
from pathlib import Path


def relied_on(needs, start):
    """The service itself, and all that it needs directly or through others."""
    found, pending = {start}, [start]
    while pending:
        fresh = set(needs[pending.pop()]) - found
        found |= fresh
        pending += fresh
    return found


def plan(needs, changed):
    below = {name: relied_on(needs, name) for name in needs}
    wave_of = {}
    # A service relies on more than anything strictly below it does, so those are placed first.
    for name in sorted(needs, key=lambda name: len(below[name])):
        if below[name] & changed:
            earlier = [wave_of[other] for other in below[name] & wave_of.keys() if name not in below[other]]
            wave_of[name] = max(earlier, default=-1) + 1
    count = max(wave_of.values(), default=-1) + 1
    return [sorted(name for name in wave_of if wave_of[name] == wave) for wave in range(count)]


if __name__ == "__main__":
    fleet = json.loads(Path(sys.argv[1]).read_text())
    print(json.dumps(plan(fleet, set(sys.argv[2:]))))
