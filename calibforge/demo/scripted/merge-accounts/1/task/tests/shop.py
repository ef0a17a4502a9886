"""A shop's database, before and after the migration."""

import random
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace


def make_shop():
    rng = random.Random(11)
    emails = [
        spell(f"person{n}@example.com")
        for n in range(40)
        for spell in rng.sample([str.lower, str.upper, str.title], rng.randint(1, 3))
    ]
    ids = rng.sample(range(1, 500), len(emails))
    customers = [
        (id, email, f"202{rng.randint(1, 4)}-05-01", rng.choice([None, ids[n - 1], rng.choice(ids)]))
        for n, (id, email) in enumerate(zip(ids, emails, strict=True))
    ]
    oldest_last = sorted(customers, key=lambda row: (row[2], row[0]), reverse=True)
    by_email = {email.lower(): id for id, email, *_ in oldest_last}
    return SimpleNamespace(
        customers=customers,
        orders=[(n, rng.choice(ids), rng.randint(100, 9999), rng.randint(0, 1)) for n in range(200)],
        subscriptions=[
            (id, name, rng.randint(0, 1)) for id in ids for name in rng.sample(["news", "offers", "tips"], 2)
        ],
        original={id: by_email[email.lower()] for id, email, *_ in customers},
    )


@contextmanager
def migrated(before, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop.db")) as database:
        database.execute("PRAGMA synchronous = OFF")
        database.executescript(Path(__file__).with_name("001_schema.sql").read_text())
        for table in ("customers", "orders", "subscriptions"):
            rows = getattr(before, table)
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
        database.commit()
    steps = ["PRAGMA foreign_keys = ON", "BEGIN", ".read /app/migrations/002_merge_accounts.sql", "COMMIT"]
    run = subprocess.run(["sqlite3", "-bail", path, *steps], capture_output=True, timeout=30)
    assert run.returncode == 0, run.stderr.decode()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA foreign_keys = ON")
        yield database
