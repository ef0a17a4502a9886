"""Print the waves in which to restart services. See README.md."""

import json
import sys
from graphlib import TopologicalSorter
from pathlib import Path


def plan(needs, changed):
    stale = {name for name in needs if name in changed or changed & set(needs[name])}
    return [[name] for name in TopologicalSorter(needs).static_order() if name in stale]


if __name__ == "__main__":
    fleet = json.loads(Path(sys.argv[1]).read_text())
    print(json.dumps(plan(fleet, set(sys.argv[2:]))))
