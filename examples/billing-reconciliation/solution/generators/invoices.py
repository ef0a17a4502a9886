"""The expected invoice lines, computed from the truth and not from the export."""

from collections import defaultdict
from decimal import ROUND_HALF_UP, Decimal
from zoneinfo import ZoneInfo as Z

from world import PLANS


def invoice(book, closes):
    acc, zones, plans, recs = book.acc, book.zones, book.plans, book.recs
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
    return lines
