"""Measures each collector's clock against the gateway's log, and writes clocks.json.

    python3 -m meterline.calibrate BOOK_DIR

The clocks belong to the machines, so one busy book serves for all. A small book cannot
do this for itself: with a batch or two, a wrong clock and a late upload look alike.
"""

import json
import sys
from itertools import combinations
from pathlib import Path
from statistics import linear_regression, median

from .book import Book
from .feeds import boots, reading

UPLOAD = 100  # seconds that a prompt upload typically takes


def fit(points):
    """Correction as slope and intercept over the clock's reading; late uploads are outliers."""
    if len(points) < 5:
        return [0, 0]
    slope = median((b[1] - a[1]) / (b[0] - a[0]) for a, b in combinations(points, 2))
    base = median(y - slope * x for x, y in points)
    slope, base = linear_regression(
        *zip(*[(x, y) for x, y in points if abs(y - slope * x - base) < 400], strict=False)
    )
    if all(abs(slope * x + base) < 200 for x, _ in points):
        return [0, 0]
    return [slope, base]


book, clocks = Book(sys.argv[1]), {}
for (collector, boot), batches in boots(book).items():
    zones = [book.sites[collector].key] + [f"Etc/GMT{h:+}" for h in range(-14, 13)]
    zone = min(zones, key=lambda z: sum(min(3600, abs(k.timestamp() - reading(s, z))) for s, k, _ in batches))
    runs, points, last = [], [], 0
    for sealed, known, rows in batches:
        for row in rows:
            t = reading(row[1], zone, last)
            if t < last:  # the clock was set back
                runs.append([last, *fit(points)])
                points = []
            last = t
        t = reading(sealed, zone)
        points.append((t, known.timestamp() - UPLOAD - t))
    clocks[f"{collector}/{boot}"] = {"zone": zone, "runs": [*runs, [None, *fit(points)]]}
Path(__file__).with_name("clocks.json").write_text(json.dumps(clocks, indent=1))
