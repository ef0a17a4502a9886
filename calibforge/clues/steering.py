"""Which domain the next clue should be in, so that the retained tasks match the configured mix."""

from collections import Counter
from collections.abc import Mapping

_MAX_ODDS = 8
"""How far a domain's odds of getting a clue may exceed its share's, so one that yields nothing cannot take the run."""


def next_domain(mix: Mapping[str, float], counts: Counter[tuple[str | None, str]]) -> str:
    """`counts` holds the number of candidates by domain and status."""
    shares = {domain: weight / sum(mix.values()) for domain, weight in mix.items() if weight}

    def expected(domain: str) -> float:
        retained, discarded = counts[domain, "retained"], counts[domain, "discarded"]
        return retained + counts[domain, "open"] * (retained + 2) / (retained + discarded + 2)

    tried = {domain: sum(counts[domain, s] for s in ("open", "retained", "discarded")) for domain in shares}

    def has_had_its_chance(domain: str) -> bool:
        others = sum(tried.values()) - tried[domain] + 1
        return tried[domain] * (1 - shares[domain]) > _MAX_ODDS * shares[domain] * others

    total = sum(map(expected, shares)) + 1
    return max(
        shares, key=lambda domain: (not has_had_its_chance(domain), shares[domain] * total - expected(domain))
    )
