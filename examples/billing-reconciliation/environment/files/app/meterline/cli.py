import csv
import sys

from .book import Book
from .closing import invoice_lines


def main(argv):
    if len(argv) != 2:
        print("usage: rate BOOK_DIR OUT.csv", file=sys.stderr)
        return 2
    lines = sorted(invoice_lines(Book(argv[0])))
    with open(argv[1], "w", newline="") as f:
        out = csv.writer(f, lineterminator="\n")
        out.writerow(["invoice_month", "account", "service_month", "units", "amount_cents"])
        out.writerows(lines)
    return 0
