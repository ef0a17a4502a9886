import csv
import functools
import hashlib
import subprocess
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
COLUMNS = ["invoice_month", "account", "service_month", "units", "amount_cents"]


def read(path):
    with open(path, newline="") as f:
        rows = csv.DictReader(f)
        assert sorted(rows.fieldnames or []) == sorted(COLUMNS), f"wrong columns: {rows.fieldnames}"
        return [
            tuple(r[c].strip() for c in COLUMNS[:3]) + tuple(int(r[c]) for c in COLUMNS[3:]) for r in rows
        ]


def snapshot(root):
    return {str(p): hashlib.sha256(p.read_bytes()).digest() for p in root.rglob("*") if p.is_file()}


@functools.cache
def run(name):
    with tempfile.TemporaryDirectory() as tmp:
        with tarfile.open(HERE / f"{name}.tar.xz") as tar:
            tar.extractall(tmp)
        book, out = Path(tmp, name), Path(tmp, "out.csv")
        before = snapshot(book)
        p = subprocess.run(
            ["/app/bin/rate", str(book), str(out)], capture_output=True, text=True, timeout=180
        )
        assert p.returncode == 0, f"rate failed on {name}: {p.stderr[-1500:]}"
        return read(out), snapshot(book) == before


def check(name, keep=lambda line: True):
    got = sorted(filter(keep, run(name)[0]))
    want = sorted(filter(keep, read(HERE / f"{name}.csv")))
    missing, extra = sorted(set(want) - set(got)), sorted(set(got) - set(want))
    same = got == want
    assert same, (
        f"{name}: {len(got)} lines for {len(want)}; {len(missing)} missing, e.g. {missing[:3]}; "
        f"{len(extra)} unexpected, e.g. {extra[:3]}"
    )


def test_retail_matches_tally():
    check("retail")


def test_other_book_current_month_lines():
    check("wholesale", lambda line: line[0] == line[2])


def test_other_book_adjustment_lines():
    check("wholesale", lambda line: line[0] != line[2])


def test_export_taken_earlier_in_the_year():
    check("partners")


def test_tiny_books():
    for name in ("pilot1", "pilot2", "pilot3", "pilot4"):
        check(name)


def test_tiny_book_exported_earlier_in_the_year():
    check("pilot5")


def test_third_book_is_rated_and_left_unaltered():
    check("education")
    assert run("education")[1], "the export was altered"
