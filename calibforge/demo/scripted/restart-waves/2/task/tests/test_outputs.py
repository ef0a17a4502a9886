"""Many plans are right for one fleet, so each plan is checked against the rules themselves."""

import json
import random
import subprocess
from functools import cache
from itertools import product


def reliance(needs):
    relies = {name: set(needed) for name, needed in needs.items()}
    for middle, name in product(needs, needs):
        if middle in relies[name]:
            relies[name] |= relies[middle]
    return relies


def check_plan(tmp_path, needs, *changed):
    fleet = tmp_path / "fleet.json"
    fleet.write_text(json.dumps(needs))
    run = subprocess.run(["python3", "/app/plan.py", fleet, *changed], capture_output=True, timeout=30)
    assert run.returncode == 0, run.stderr.decode()
    waves = json.loads(run.stdout)

    relies = reliance(needs)
    stale = {name for name in needs if ({name} | relies[name]) & set(changed)}
    assert sorted(name for wave in waves for name in wave) == sorted(stale), "the wrong services restart"
    wave_of = {name: number for number, wave in enumerate(waves) for name in wave}
    for name in sorted(stale):
        for other in sorted(relies[name] & stale):
            if name in relies[other]:
                assert wave_of[name] == wave_of[other], f"{name} and {other} must restart together"
            else:
                assert wave_of[name] > wave_of[other], f"{name} must restart after {other}"

    @cache
    def chain(name):
        return 1 + max((chain(o) for o in relies[name] & stale if name not in relies[o]), default=0)

    assert len(waves) == max(map(chain, stale)), "a plan with fewer waves exists"


def test_indirect_clients_restart_and_bystanders_do_not(tmp_path):
    check_plan(tmp_path, {"db": [], "api": ["db", "dns"], "web": ["api"], "dns": [], "mail": ["dns"]}, "db")


def test_independent_services_share_a_wave(tmp_path):
    check_plan(tmp_path, {"db": [], "api": ["db"], "etl": ["db"], "web": ["api"]}, "db")


def test_a_pair_restarts_together(tmp_path):
    check_plan(tmp_path, {"db": [], "auth": ["db", "users"], "users": ["auth"], "web": ["users"]}, "db")


def test_clients_wait_for_a_ring(tmp_path):
    check_plan(tmp_path, {"db": [], "a": ["db", "b"], "b": ["c"], "c": ["a"], "web": ["b"]}, "db")


def test_overlapping_cycles_are_one_group(tmp_path):
    needs = {"a": ["b"], "b": ["a", "c"], "c": ["d"], "d": ["b"], "x": ["y"], "y": ["x"], "web": ["d", "x"]}
    check_plan(tmp_path, needs, "a", "y")


def test_a_large_fleet(tmp_path):
    rng = random.Random(7)
    names = [f"service-{number}" for number in range(150)]
    # Mostly layered, with a few needs that point a little way back up and so close cycles.
    needs = {
        name: [other for other in rng.sample(names[max(0, n - 12) : n + 3], 2) if other != name]
        for n, name in enumerate(names)
    }
    check_plan(tmp_path, dict(rng.sample(sorted(needs.items()), len(needs))), *rng.sample(names[:40], 4))
