"""Simulates the support desk's corrections to a book's records."""

from collections import defaultdict
from datetime import timedelta as T
from functools import partial

from world import AG, SUP, H, desk, random_time, u


def amend(R, book, nam, tiny):
    """Returns the amendments, and adds each to its record."""
    rt = partial(random_time, R)
    closes, acc, small, recs, safe = book.closes, book.acc, book.small, book.recs, book.safe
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
    return ams
