"""What is the same for every book: collectors and their clocks, the support desk, and the price list."""

from datetime import UTC, timezone
from datetime import datetime as D
from datetime import timedelta as T
from zoneinfo import ZoneInfo as Z

U = UTC


def u(*a):
    return D(*a, tzinfo=U)


def iso(t):
    return t.strftime("%Y-%m-%dT%H:%M:%SZ")


def H(x):
    return T(seconds=int(x * 3600))


def random_time(R, a, b):
    return a + T(seconds=R.randrange(int((b - a).total_seconds())))


START, END = u(2024, 1, 2, 12), u(2025, 1, 6)
SITES = {"fra": "Europe/Berlin", "chi": "America/Chicago", "ala": "Asia/Almaty", "syd": "Australia/Sydney"}
P6 = timezone(T(hours=6))
# (boot instant, clock or None for site time, numbering restarts); down for the 14 hours before a boot
BOOTS = {
    "fra": [(START, None, 1), (u(2024, 3, 19, 14), None, 1), (u(2024, 7, 16, 13), None, 0)],
    "chi": [
        (START, None, 1),
        (u(2024, 2, 12, 18), None, 0),
        (u(2024, 7, 16, 15), None, 0),
        (u(2024, 11, 19, 17), None, 0),
    ],
    "ala": [
        (START, P6, 1),
        (u(2024, 4, 9, 12), P6, 0),
        (u(2024, 5, 14, 13), None, 1),
        (u(2024, 10, 15, 12), None, 0),
    ],
    "syd": [
        (START, None, 1),
        (u(2024, 6, 11, 12), None, 0),
        (u(2024, 8, 20, 12), U, 1),
        (u(2024, 9, 17, 12), None, 0),
    ],
}
STEP = u(2024, 6, 5, 11, 47)
# free-running clocks, the same in every book: from, until, seconds gained per day
DRIFT = {"fra": (u(2024, 3, 19, 14), STEP, 38), "chi": (u(2024, 7, 16, 15), u(2024, 11, 19, 4), -21)}


def error(c, t):
    a, b, rate = DRIFT.get(c, (END, END, 0))
    return T(seconds=round((t - a) / T(days=1) * rate) if a <= t < b else 0)


# stretches in which a clock was plainly off; each tiny book has two whose only batch was held up by an outage
EPISODES = [
    ("fra", u(2024, 4, 25), STEP - T(days=4)),
    ("chi", u(2024, 9, 10), u(2024, 11, 1)),
    ("ala", u(2024, 3, 3), u(2024, 5, 12)),
    ("syd", u(2024, 8, 22), u(2024, 9, 15)),
]
OFF = {"DUB": "Europe/Dublin", "TOR": "America/Toronto", "MNL": "Asia/Manila"}
POST = [
    ("aoife", "2021-03-01", "DUB"),
    ("marek", "2022-06-13", "DUB"),
    ("jun", "2020-01-06", "MNL"),
    ("liza", "2023-02-01", "MNL"),
    ("dev", "2022-09-12", "TOR"),
    ("carol", "2019-05-06", "TOR"),
    ("niamh", "2018-04-03", "DUB"),
    ("ramon", "2019-08-05", "MNL"),
    ("grace", "2020-10-05", "TOR"),
    ("paolo", "2021-01-11", "MNL"),
    ("paolo", "2024-06-17", "TOR"),
    ("marek", "2024-09-16", "MNL"),
]
AG = ["aoife", "marek", "jun", "liza", "dev", "carol"]
SUP = ["niamh", "ramon", "grace", "paolo"]


def desk(who, t):
    "wall clock of who at t, or None when not at work"
    ps = [p for p in POST if p[0] == who]
    if any(abs(D.fromisoformat(p[1]).replace(tzinfo=U) - t) < T(days=3) for p in ps):
        return None
    local = t.astimezone(Z(OFF[max(p for p in ps if p[1] <= iso(t))[2]]))
    return local.strftime("%Y-%m-%d %H:%M:%S") if 8 <= local.hour < 19 else None


ZONES = [
    "Europe/Berlin",
    "Asia/Dubai",
    "America/Los_Angeles",
    "Asia/Kolkata",
    "Europe/Paris",
    "America/New_York",
    "Pacific/Auckland",
    "Europe/London",
    "Asia/Tokyo",
    "America/Sao_Paulo",
    "Australia/Adelaide",
    "America/Denver",
]
PLANS = {
    n: {"tiers": [{"upto": a, "rate": b} for a, b in t], "peak_surcharge": p}
    for n, t, p in [
        ("starter", [(2000, "4.35"), (None, "3.15")], "1.15"),
        ("studio", [(5000, "3.70"), (15000, "2.85"), (None, "2.05")], "0.95"),
        ("network", [(10000, "2.90"), (30000, "2.15"), (None, "1.45")], "0.70"),
    ]
}
