def charge(plan, units, peak_units):
    """Cents for one account's service month."""
    total, floor = peak_units * float(plan["peak_surcharge"]), 0
    for tier in plan["tiers"]:
        top = units if tier["upto"] is None else min(units, tier["upto"])
        total += (top - floor) * float(tier["rate"])
        floor = top
    return round(total)
