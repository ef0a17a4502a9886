"""Writes each simulated book's export and its expected invoice lines."""

import csv
import json
import os
import random
import shutil
import sqlite3
import subprocess
from pathlib import Path

from amendments import amend
from invoices import invoice
from usage import simulate
from world import (
    END,
    OFF,
    PLANS,
    POST,
    SITES,
    desk,
    iso,
    u,
)


def make(name, seed, nacc, nrec, nam, until=END, tiny=()):
    R = random.Random(seed)
    root = "/tmp/books/" + name
    os.makedirs(root + "/inbox")

    def out(f, h, rows):
        with open(f if f[0] == "/" else root + "/" + f, "w", newline="") as o:
            w = csv.writer(o, lineterminator="\n")
            w.writerow(h.split())
            w.writerows(rows)

    book = simulate(R, name, nacc, nrec, tiny)
    ams = amend(R, book, nam, tiny)
    closes = [c for c in book.closes if c[1] < until]
    lines = invoice(book, closes)
    acc, zones, plans, recs, deliveries = book.acc, book.zones, book.plans, book.recs, book.deliveries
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
