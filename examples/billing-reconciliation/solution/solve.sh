#!/bin/bash
set -e
cd "${APP:-/app}/meterline"
cp "${SOL:-/solution}/feeds.py" feeds.py
python3 - <<'P'
def edit(name, *pairs):
    s = open(name).read()
    for a, b in pairs:
        assert a in s, a
        s = s.replace(a, b)
    open(name, "w").write(s)
edit("book.py", ("def zone(self, account)", "def zone(self, account, when)"),
     ("self.zones[account][-1][1]", "max((z for z in self.zones[account] if z[0] <= when), key=lambda z: z[0])[1]"))
edit("pricing.py", ("def charge", "from fractions import Fraction\n\n\ndef charge"), ("float(", "Fraction("),
     ("round(total)", "int(total + Fraction(1, 2))"))
edit("closing.py", ("break", "continue"), ("book.zone(record.account)", "book.zone(account, record.when)"),
     ("records, amendments = feeds.records(book), feeds.amendments(book)",
      "records = feeds.records(book)\n    amendments = feeds.amendments(book, records)"),
     ("        for (account, month), (units, peak) in usage_at(book, records, amendments, cutoff).items():\n",
      "        usage = usage_at(book, records, amendments, cutoff)\n"
      "        for account, month in set(usage) | set(billed):\n"
      "            units, peak = usage[account, month]\n"),
     ("            billed[account, month] = units, cents\n", ""),
     ("                yield", "                billed[account, month] = units, cents\n                yield"))
P
cp "${SOL:-/solution}/calibrate.py" calibrate.py
cd ..
python3 -m meterline.calibrate "${RETAIL:-/app/books/retail}"
