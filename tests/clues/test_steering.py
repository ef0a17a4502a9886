import random
from collections import Counter, deque

import pytest

from calibforge.clues.steering import next_domain
from calibforge_agents.records import PAPER_MIX


def simulate(mix, yields, retained, seed):
    """32 candidates are open at a time, and each is kept with its domain's yield."""
    rng, counts, in_flight = random.Random(seed), Counter(), deque()
    while sum(counts[domain, "retained"] for domain in mix) < retained:
        in_flight.append(domain := next_domain(mix, counts))
        counts[domain, "open"] += 1
        if len(in_flight) == 32:
            in_flight.rotate(rng.randrange(32))
            counts[(domain := in_flight.pop()), "open"] -= 1
            counts[domain, "retained" if rng.random() < yields[domain] else "discarded"] += 1
    return counts


@pytest.mark.parametrize("seed", range(3))
def test_a_thousand_retained_tasks_match_the_mix_though_yields_differ(seed):
    rng = random.Random(seed)
    counts = simulate(PAPER_MIX, {domain: rng.uniform(0.15, 0.98) for domain in PAPER_MIX}, 1000, seed)
    assert max(abs(counts[domain, "retained"] / 10 - share) for domain, share in PAPER_MIX.items()) < 0.5


def test_a_domain_that_yields_nothing_cannot_take_over_the_run():
    counts = simulate(PAPER_MIX, dict.fromkeys(PAPER_MIX, 1) | {"games": 0}, 500, seed=0)
    assert 10 < counts["games", "discarded"] < 120


def test_a_domain_without_weight_gets_no_clue():
    counts = simulate({"games": 1, "security": 0}, {"games": 1}, 20, seed=0)
    assert {domain for domain, _ in +counts} == {"games"}
