"""How often retention is luck, and what it costs: the real round manager in a simulated world.

A task has a hidden difficulty. Solvers pass with a logistic chance, the strong one as if the task were
easier by half the gap and the weak one as if harder. A revision moves the difficulty by 1 in the asked
direction, plus noise of 1. A task is in the zone when one solver passes at least half the time and
another at most half. Costs are in strong rollouts: a weak one 0.3, a draft 3, a revision 2.
These are assumptions, not measurements of models.

usage: python -m scripts.benchmark_zone [CANDIDATES]
"""

import math
import random
import sys
from concurrent.futures import ProcessPoolExecutor

from calibforge.log import events as ev
from calibforge.rounds.jobs import Write
from tests.rounds.world import STRONG, WEAK, World, policy

MIDDLE = ev.Solver(name="middle", request={"model": "middle"})
SKILL = {"strong": 0.5, "middle": 0, "weak": -0.5}
COST = {"strong": 1, "middle": 0.65, "weak": 0.3}


def one_candidate(rules, gap, rng):
    """Returns its cost, and its final difficulty if it was retained."""
    difficulty = rng.gauss(-2, 2.5)

    def passes(job):
        return rng.random() < 1 / (1 + math.exp(difficulty - SKILL[job.solver.name] * gap))

    def revise(job, ids):
        nonlocal difficulty
        if isinstance(job, Write) and world.state.order:
            difficulty += (-1 if world.state.order.reason == "too_hard" else 1) + rng.gauss(0, 1)

    world = World(rules, passes, revise)
    state = world.run()
    cost = (
        1
        + 2 * len(world.of(ev.Drafted))
        + sum(COST[rollout.model] for rollout in world.of(ev.RolloutFinished))
    )
    # The paper's protocol pays for both of the teacher's attempts.
    cost += state.distilled.reused if state.distilled and not rules.confirm else 0
    return cost, difficulty if state.retained else None


def simulate(strategy, gap, confirm, candidates):
    solvers = (STRONG, WEAK) if strategy == "contrastive" else (STRONG, MIDDLE, WEAK)
    rules, rng = policy(strategy=strategy, solvers=solvers, confirm=confirm, review=False), random.Random(1)
    results = [one_candidate(rules, gap, rng) for _ in range(candidates)]
    kept = [difficulty for _, difficulty in results if difficulty is not None]
    in_zone = sum(abs(difficulty) <= gap / 2 for difficulty in kept)
    return 1 - in_zone / len(kept), sum(cost for cost, _ in results) / in_zone


def main(candidates=5_000):
    cases = [(strategy, gap) for strategy in ("contrastive", "multi_solver") for gap in (1, 2, 3)]
    print(f"{candidates:,} simulated candidates per figure; paper's rule -> confirmed")
    met = True
    with ProcessPoolExecutor() as pool:
        runs = {
            case: [pool.submit(simulate, *case, confirm, candidates) for confirm in (False, True)]
            for case in cases
        }
        for (strategy, gap), pair in runs.items():
            (paper_outside, paper_cost), (outside, cost) = (run.result() for run in pair)
            print(
                f"{strategy:13} gap {gap}  outside the zone {paper_outside:5.1%} -> {outside:5.1%}  "
                f"cost per in-zone task {paper_cost:5.1f} -> {cost:5.1f} ({cost / paper_cost:.2f}x)"
            )
            if strategy == "contrastive":
                limits = (0.2, 0.9 * paper_cost) if gap == 2 else (paper_outside, paper_cost)
                met &= outside <= limits[0] and cost <= limits[1]
    return met


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else "a target was missed")
