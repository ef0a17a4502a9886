"""Reference data of a book."""

import csv
import json
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo


class Book:
    def __init__(self, path):
        self.path = Path(path).resolve()
        self.closes = sorted(
            (r["invoice_month"], datetime.fromisoformat(r["closed_at"])) for r in self.table("closes.csv")
        )
        self.sites = {r["collector"]: ZoneInfo(r["site_zone"]) for r in self.table("collectors.csv")}
        self.plans = json.loads((self.path / "plans.json").read_text())
        self.zones = defaultdict(list)
        for r in self.table("account_zones.csv"):
            self.zones[r["account"]].append((datetime.fromisoformat(r["since"]), ZoneInfo(r["zone"])))
        self.account_plans = defaultdict(list)
        for r in self.table("account_plans.csv"):
            self.account_plans[r["account"]].append((r["first_month"], r["plan"]))

    def table(self, name):
        with open(self.path / name, newline="") as f:
            return list(csv.DictReader(f))

    def zone(self, account):
        return self.zones[account][-1][1]

    def plan(self, account, month):
        return self.plans[max(p for p in self.account_plans[account] if p[0] <= month)[1]]
