"""Replays the closes of a book."""

from collections import defaultdict

from . import feeds
from .pricing import charge

REPRICED_MONTHS = 3
MIN_ADJUSTMENT = 100


def ordinal(month):
    return int(month[:4]) * 12 + int(month[5:])


def usage_at(book, records, amendments, cutoff):
    usage = defaultdict(lambda: [0, 0])
    for key, record in records.items():
        if record.known >= cutoff:
            continue
        account, units, billable = record.account, record.units, True
        for a in amendments.get(key, ()):
            if a.known >= cutoff:
                break
            if a.action == "units":
                units = int(a.value)
            elif a.action == "move":
                account = a.value
            else:
                billable = a.action == "restore"
        if billable:
            local = record.when.astimezone(book.zone(record.account))
            totals = usage[account, f"{local.year}-{local.month:02}"]
            totals[0] += units
            if 8 <= local.hour < 20:
                totals[1] += units
    return usage


def invoice_lines(book):
    records, amendments = feeds.records(book), feeds.amendments(book)
    billed = {}
    for invoice_month, cutoff in book.closes:
        for (account, month), (units, peak) in usage_at(book, records, amendments, cutoff).items():
            age = ordinal(invoice_month) - ordinal(month)
            if not 0 <= age <= REPRICED_MONTHS:
                continue
            cents = charge(book.plan(account, month), units, peak)
            old_units, old_cents = billed.get((account, month), (0, 0))
            billed[account, month] = units, cents
            if (age == 0 and units) or abs(cents - old_cents) >= MIN_ADJUSTMENT:
                yield invoice_month, account, month, units - old_units, cents - old_cents
