"""Simulates the true world; writes exports, and invoice lines computed from the truth (not from the export)."""

import csv
import hashlib
import json
import os
import random
import shutil
import sqlite3
import subprocess
from collections import defaultdict
from datetime import UTC, timezone
from datetime import datetime as D
from datetime import timedelta as T
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from zoneinfo import ZoneInfo as Z

U = UTC


def u(*a):
    return D(*a, tzinfo=U)


def iso(t):
    return t.strftime("%Y-%m-%dT%H:%M:%SZ")


def H(x):
    return T(seconds=int(x * 3600))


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


def make(name, seed, nacc, nrec, nam, until=END, tiny=()):
    R = random.Random(seed)
    root = "/tmp/books/" + name
    os.makedirs(root + "/inbox")

    def rt(a, b):
        return a + T(seconds=R.randrange(int((b - a).total_seconds())))

    def out(f, h, rows):
        with open(f if f[0] == "/" else root + "/" + f, "w", newline="") as o:
            w = csv.writer(o, lineterminator="\n")
            w.writerow(h.split())
            w.writerows(rows)

    closes = []
    for m in range(1, 13):
        t = u(2024 + m // 12, m % 12 + 1, 3, R.choice([8, 9, 10, 13, 14, 15, 16]), R.randrange(60))
        while t.weekday() > 4:
            t += T(days=1)
        closes.append((f"2024-{m:02}", t))
    acc = [f"A{n}" for n in R.sample(range(1000, 9999), nacc)]
    small = [] if tiny else acc[-4:]
    big = acc if tiny else acc[:-4]
    zones = {a: [(u(2023, 1, 1), R.choice(ZONES) if tiny else ZONES[i % 12])] for i, a in enumerate(acc)}
    for a in R.sample(big[2:], 1 if tiny else 5):
        zones[a].append(
            (
                rt(u(2024, 2, 1), u(2024, 11, 1)).replace(minute=0, second=0),
                R.choice([z for z in ZONES if z != zones[a][0][1]]),
            )
        )
    plans = {a: [("2023-01", R.choice(list(PLANS)))] for a in acc}
    for a in R.sample(acc, 1 if tiny else 7):
        plans[a].append((f"2024-{R.randint(2, 11):02}", R.choice([p for p in PLANS if p != plans[a][0][1]])))
    home = {a: R.sample(list(SITES), R.choice([1, 1, 2])) for a in acc}
    if tiny:
        home = {a: list(SITES) for a in acc}
    else:
        home[acc[0]] = ["chi"]
        home[acc[1]] = ["syd"]
        for i, c in enumerate(SITES):
            home[acc[2 + i]] = [c]

    def kind(a, t):
        local = t.astimezone(Z([z for s, z in zones[a] if s <= t][-1]))
        return local.month, 8 <= local.hour < 20

    def safe(c, a, t):
        "drift can only be measured to a minute or two, so nothing may hinge on less than six"
        return not error(c, t) or kind(a, t - H(0.1)) == kind(a, t) == kind(a, t + H(0.1))

    ev = defaultdict(dict)
    for a in R.choices(big, [R.uniform(0.4, 2) for _ in big], k=nrec) + small * 16:
        ev[R.choice(home[a])][rt(START, END)] = a
    bursts = [(acc[0], u(2024, 11, 3, 7)), (acc[1], u(2024, 4, 6, 16))] + [
        (R.choice(big), rt(START + T(days=1), END - T(days=1))) for _ in range(12)
    ]
    if name == "retail":
        bursts.append((acc[2], STEP))
    for a, t in [] if tiny else bursts:
        for k in range(-12, 12):
            ev[home[a][0]][t + T(seconds=600 * k + R.randrange(600))] = a
    outages = defaultdict(list)
    for c, lo, hi in [EPISODES[i] for i in tiny]:
        ev[c] = {t: a for t, a in ev[c].items() if not lo - T(days=55) < t < hi + T(days=8)}
        while True:
            t, a = rt(lo, hi), R.choice(acc)
            if safe(c, a, t) and kind(a, t) != kind(a, t + {"ala": H(1), "syd": H(-10)}.get(c, error(c, t))):
                break
        ev[c][t] = a
        outages[c].append((t - H(2), t + H(R.uniform(30, 70))))

    def keep(c, a, t):
        if (t.month, t.day) in [(12, 24), (12, 25), (12, 26)] or (
            c == "ala" and u(2024, 3, 20, 12) < t < u(2024, 3, 24)
        ):
            return False  # holidays: no jobs, no batch
        if name != "retail" and c == "fra" and abs(t - STEP) < T(days=3):
            return False  # need not be placed more exactly than that
        if tiny and any(abs(t - f) < H(4) for _, f in bursts[:2]):
            return False  # a lone job in a repeated hour is undecidable
        return safe(c, a, t)

    for c in SITES:
        ev[c] = {t: a for t, a in ev[c].items() if keep(c, a, t)}
    recs = []
    deliveries = []
    for c, boots in BOOTS.items():
        down = outages[c]
        for _, t in R.sample(closes, 4):
            down.append((t - H(R.uniform(70, 150)), t + H(R.uniform(-10, 60))))
        for _ in range(3):
            t = rt(START, END)
            down.append((t, t + H(R.uniform(20, 70))))
        times = sorted(ev[c])
        for i, (b0, clock, reset) in enumerate(boots):
            b1 = boots[i + 1][0] - H(14) if i + 1 < len(boots) else END
            clock = clock or Z(SITES[c])
            boot = hashlib.md5(f"{c}{i}".encode()).hexdigest()[:8]

            def stamp(t, c=c, clock=clock):
                local = (t + error(c, t)).astimezone(clock)
                return (local if c == "fra" else local.replace(tzinfo=None)).isoformat()

            if reset:
                n = 0
            lo = b0
            day = b0.replace(hour=21, minute=0)
            while day + H(1) <= b1:
                seal = day + T(seconds=R.randrange(2400))
                day += T(days=1)
                got = seal + T(seconds=R.randint(4, 200))
                for a, b in sorted(down):
                    if a <= got < b:
                        got = b + T(seconds=R.randrange(900))
                near = any(T(0) < t - seal < T(days=5) for _, t in closes)
                cut = None
                if R.random() < (0.14 if near else 0.02):
                    cut = got
                    got += H(R.uniform(3, 170) if R.random() < 0.8 else R.uniform(700, 1500))
                while any(abs(got - t) < T(seconds=5) for _, t in closes):
                    got += T(seconds=20)
                rows = []
                for t in times:
                    if lo <= t < seal:
                        n += 1
                        r = {
                            "ref": f"{c}/{n}",
                            "t": t,
                            "a": ev[c][t],
                            "q": R.randint(8, 480),
                            "got": got,
                            "am": [],
                        }
                        recs.append(r)
                        rows.append(f"{n},{stamp(t)},{r['a']},{r['q']}\n")
                lo = seal
                if not rows:
                    continue
                head = f"#batch collector={c} boot={boot} sealed={stamp(seal)}\nnumber,time,account,units\n"
                body = "".join(rows)
                text = head + body + f"#end records={len(rows)}\n"
                deliveries.append((got, c, text))
                if cut:
                    deliveries.append((cut, c, head + body[: int(len(body) * R.uniform(0.3, 0.98))]))
                if R.random() < 0.06:
                    deliveries.append((got + H(R.uniform(0.2, 400)), c, text))
    byref = defaultdict(list)
    for r in recs:
        byref[r["ref"]].append(r)
    ams = []

    def slot(people, a, b):
        for _ in range(40):
            t, w = rt(a, b), R.choice(people)
            if desk(w, t) and all(abs(t - c) > T(seconds=90) for _, c in closes):
                return t, w

    for r in R.sample(recs, nam) + R.sample([r for r in recs if r["a"] in small], 0 if tiny else 25):
        if r["am"]:
            continue
        t = r["got"] + T(days=2) + H(R.choice([R.uniform(0, 300), R.uniform(0, 900), R.uniform(0, 2900)]))
        void = False
        chain = R.choice([1, 1, 1, 2, 2, 3])
        for k in range(chain):
            s = slot(AG, t, t + H(R.choice([6, 30, 400]) if k else 30))
            if not s:
                break
            e, who = s
            # the reference must plainly mean this record: the newest with that number
            if any(o is not r and o["t"] > r["t"] and o["t"] < e + T(days=3) for o in byref[r["ref"]]):
                break
            if any(o is not r and o["t"] < r["t"] and o["got"] > r["t"] for o in byref[r["ref"]]):
                break
            nxt = [c for _, c in closes if c > e + H(10)]
            x = R.random()
            s = (
                slot(SUP, nxt[0] - H(9), nxt[0] + H(9))
                if nxt and x < 0.3
                else slot(SUP, e + H(0.1), e + H(8 if x < 0.6 else 300))
            )
            s = s or slot(SUP, e + H(1), e + H(200))
            if not s:
                break
            act = (
                "restore"
                if void and R.random() < 0.6
                else R.choices(["units", "move", "void"], [6, 2, 0 if void else 2])[0]
            )
            void = act == "void" or (void and act != "restore")
            val = {
                "units": str(
                    R.choice([max(0, r["q"] + R.randint(-30, 30)), R.randint(0, 600), R.randint(0, 600)])
                ),
                "move": R.choice([a for a in acc if a != r["a"]]),
            }.get(act)
            if act == "move" and not safe(r["ref"][:3], val, r["t"]):
                break
            a = {
                "ref": r["ref"],
                "e": e,
                "who": who,
                "d": s[0],
                "sup": s[1],
                "act": act,
                "val": val,
                "st": R.choices(["approved", "rejected", "pending"], [90, 7, 3])[0],
            }
            r["am"].append(a)
            ams.append(a)
            t = e + H(0.2)
    # a small account's whole month is voided after it was invoiced
    for a in small:
        for m in R.sample(range(2, 8), 6):
            rs = [
                r for r in recs if r["a"] == a and u(2024, m, 1) - H(15) < r["t"] < u(2024, m + 1, 1) + H(15)
            ]
            c = closes[m - 1][1]
            if not rs or any(
                r["am"]
                or r["got"] > c - T(days=1)
                or any(o is not r and r["t"] - T(days=70) < o["t"] < c + T(days=15) for o in byref[r["ref"]])
                for r in rs
            ):
                continue
            for r in rs:
                e, who = slot(AG, c + H(48), c + H(140))
                d, sup = slot(SUP, e + H(1), e + H(100))
                x = {
                    "ref": r["ref"],
                    "e": e,
                    "who": who,
                    "d": d,
                    "sup": sup,
                    "act": "void",
                    "val": None,
                    "st": "approved",
                }
                r["am"].append(x)
                ams.append(x)
            break
    closes = [c for c in closes if c[1] < until]
    lines = []
    paid = defaultdict(lambda: (0, 0))
    for i, (im, cut) in enumerate(closes):
        tot = defaultdict(int)
        pk = defaultdict(int)
        for r in recs:
            if r["got"] >= cut:
                continue
            s = {
                x["act"] if x["val"] else "state": x["val"] or x["act"]
                for x in r["am"]
                if x["st"] == "approved" and x["d"] < cut
            }
            if s.get("state") == "void":
                continue
            a, q = s.get("move", r["a"]), int(s.get("units", r["q"]))
            local = r["t"].astimezone(Z([z for t, z in zones[a] if t <= r["t"]][-1]))
            k = a, local.strftime("%Y-%m")
            tot[k] += q
            pk[k] += q * (local.hour in range(8, 20))
        for a in acc:
            for sm, _ in closes[max(0, i - 3) : i + 1]:
                k = a, sm
                p = PLANS[[p for m, p in plans[a] if m <= sm][-1]]
                x = pk[k] * Decimal(p["peak_surcharge"])
                lo = 0
                for t in p["tiers"]:
                    hi = t["upto"] or 10**9
                    x += max(0, min(hi, tot[k]) - lo) * Decimal(t["rate"])
                    lo = hi
                x = int(x.quantize(Decimal(1), ROUND_HALF_UP))
                dq, dx = tot[k] - paid[k][0], x - paid[k][1]
                if (dq or dx) and (sm == im or abs(dx) >= 100):
                    lines.append((im, a, sm, dq, dx))
                    paid[k] = tot[k], x
    out(f"/task/tests/{name}.csv", "invoice_month account service_month units amount_cents", sorted(lines))
    out("closes.csv", "invoice_month closed_at", [(m, iso(t)) for m, t in closes])
    out("collectors.csv", "collector site_zone", SITES.items())
    out(
        "account_zones.csv",
        "account since zone",
        [(a, iso(t), z) for a in sorted(acc) for t, z in zones[a] if t < until],
    )
    out(
        "account_plans.csv",
        "account first_month plan",
        [(a, m, p) for a in sorted(acc) for m, p in plans[a] if m <= iso(until)],
    )
    Path(root, "plans.json").write_text(json.dumps(PLANS, indent=1))
    rows = []
    for i, (t, c, text) in enumerate(sorted(d for d in deliveries if d[0] < until), 1):
        f = f"{i:05}-{c}.txt"
        Path(f"{root}/inbox/{f}").write_text(text)
        rows.append((iso(t), c, f, len(text)))
    out("receipts.csv", "received_at collector file bytes", rows)
    db = sqlite3.connect(root + "/desk.sqlite")
    db.executescript("""CREATE TABLE offices(office TEXT PRIMARY KEY, zone TEXT NOT NULL);
CREATE TABLE postings(login TEXT NOT NULL, since TEXT NOT NULL, office TEXT NOT NULL REFERENCES offices);
CREATE TABLE amendments(ticket TEXT PRIMARY KEY, record_ref TEXT NOT NULL, action TEXT NOT NULL, value TEXT, \
entered_by TEXT NOT NULL, entered_at TEXT NOT NULL, status TEXT NOT NULL, decided_by TEXT, decided_at TEXT);""")
    db.executemany("INSERT INTO offices VALUES(?,?)", OFF.items())
    db.executemany("INSERT INTO postings VALUES(?,?,?)", [p for p in POST if p[1] < iso(until)])
    rows = []
    for a, n in zip(ams, R.sample(range(16**6), len(ams)), strict=False):
        if a["e"] >= until:
            continue
        done = a["st"] != "pending" and a["d"] < until
        rows.append(
            (f"T-{n:06X}", a["ref"], a["act"], a["val"], a["who"], desk(a["who"], a["e"]))
            + ((a["st"], a["sup"], desk(a["sup"], a["d"])) if done else ("pending", None, None))
        )
    db.executemany("INSERT INTO amendments VALUES(?,?,?,?,?,?,?,?,?)", sorted(rows))
    db.commit()
    db.close()
    subprocess.run(["tar", "-cJf", f"/task/tests/{name}.tar.xz", "-C", "/tmp/books", name], check=True)
    print(name, len(recs), "records", len(rows), "amendments", len(lines), "lines")


shutil.rmtree("/tmp/books", ignore_errors=True)
make("retail", 11, 44, 20000, 1500)
make("wholesale", 22, 24, 9000, 900)
make("education", 33, 20, 7000, 700)
make("partners", 44, 20, 8000, 800, u(2024, 10, 10))
for i, eps in enumerate([(0, 2), (1, 3), (0, 3), (1, 2)]):
    make(f"pilot{i + 1}", 50 + i, 3, 40, 5, tiny=eps)
make("pilot5", 60, 3, 60, 6, u(2024, 9, 12), tiny=(0, 2))
shutil.copy("/task/tests/retail.tar.xz", "/task/environment/files/")
shutil.copy("/task/tests/retail.csv", "/task/environment/files/app/legacy/retail-invoice-lines.csv")
