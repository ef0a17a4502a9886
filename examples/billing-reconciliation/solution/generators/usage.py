"""Simulates one book's accounts and jobs, and the batches in which collectors deliver them."""

import hashlib
from collections import defaultdict
from datetime import timedelta as T
from functools import partial
from types import SimpleNamespace
from zoneinfo import ZoneInfo as Z

from world import BOOTS, END, EPISODES, PLANS, SITES, START, STEP, ZONES, H, error, random_time, u


def simulate(R, name, nacc, nrec, tiny):
    rt = partial(random_time, R)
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
    return SimpleNamespace(
        closes=closes,
        acc=acc,
        small=small,
        zones=zones,
        plans=plans,
        recs=recs,
        deliveries=deliveries,
        safe=safe,
    )
