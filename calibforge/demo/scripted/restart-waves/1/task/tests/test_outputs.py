import json
import subprocess


def waves(tmp_path, needs, *changed):
    fleet = tmp_path / "fleet.json"
    fleet.write_text(json.dumps(needs))
    run = subprocess.run(["python3", "/app/plan.py", fleet, *changed], capture_output=True, timeout=30)
    assert run.returncode == 0, run.stderr.decode()
    return [sorted(wave) for wave in json.loads(run.stdout)]


def test_indirect_clients_restart_and_bystanders_do_not(tmp_path):
    needs = {"db": [], "api": ["db", "dns"], "web": ["api"], "dns": [], "mail": ["dns"]}
    assert waves(tmp_path, needs, "db") == [["db"], ["api"], ["web"]]


def test_independent_services_share_a_wave(tmp_path):
    needs = {"db": [], "api": ["db"], "etl": ["db"], "web": ["api"]}
    assert waves(tmp_path, needs, "db") == [["db"], ["api", "etl"], ["web"]]


def test_a_pair_restarts_together(tmp_path):
    needs = {"db": [], "auth": ["db", "users"], "users": ["auth"], "web": ["users"]}
    assert waves(tmp_path, needs, "db") == [["db"], ["auth", "users"], ["web"]]


def test_a_ring_restarts_together(tmp_path):
    needs = {"db": [], "a": ["db", "b"], "b": ["c"], "c": ["a"]}
    assert waves(tmp_path, needs, "db") == [["db"], ["a", "b", "c"]]
