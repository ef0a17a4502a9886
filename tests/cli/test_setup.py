"""`init`, `doctor`, and all that must be refused before money is spent."""

import re
import tomllib

import pytest
from click.testing import CliRunner

from calibforge.cli import COMMANDS, main
from calibforge.config import Config, packaged_config
from calibforge.log.bus import create_log
from tests.commands import json_lines
from tests.provider import config_text, error, provider_thread, small_world

GOOD = config_text("http://127.0.0.1:9/v1")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DEEPSEEK_API_KEY", raising=False)

    def invoke(*arguments, config=None):
        if config is not None:
            (tmp_path / "config.toml").write_bytes(config.encode())
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return invoke


@pytest.mark.parametrize(
    ("config", "named"),
    [
        (GOOD + "max_round = 3", "calibration.max_round: unknown key; did you mean max_rounds?"),
        (GOOD + "colour = 3", "calibration.colour: unknown key"),
        (GOOD + "max_rounds =\xa03", "NO-BREAK SPACE"),
        (GOOD + "max_rounds = 0", "calibration.max_rounds"),
        (GOOD + 'strategy = "best"', "calibration.strategy"),
        (GOOD + 'strategy = "multi_solver"', "calibration.solvers"),
        (GOOD + "[clues]\nmix = { cooking = 1 }", "clues.mix: unknown domain 'cooking'"),
        (GOOD + "[limits]\ndaily_usd = nan", "limits.daily_usd"),
        (GOOD + "[", "not valid TOML"),
        (GOOD.replace('judge = "weak"', 'judge = "waek"'), "roles.judge names 'waek'"),
        (GOOD.replace('weak = "weak"', 'weak = "strong"'), "must be different"),
        (GOOD.replace("http://", ""), "models.strong.base_url"),
        (GOOD.replace("retry_wait_sec = 0.01", 'api_key_env = "sk-123"'), "not the key itself"),
        (re.sub("price.*", "", GOOD) + "[limits]\ndaily_usd = 5", "models.strong.price is not set"),
        (
            GOOD.replace("retry_wait_sec = 0.01", 'api_key_env = "K"') + '[sandbox]\nallow_env = ["K"]',
            "never reach",
        ),
        (None, "DEEPSEEK_API_KEY is not set"),
    ],
)
def test_a_bad_config_is_named_and_nothing_is_started(cli, tmp_path, config, named):
    result = cli("run", config=config)
    assert (result.exit_code, named in result.stderr) == (2, True), result.stderr
    assert "sk-123" not in result.output
    assert config or "--demo" in result.stderr
    assert not (tmp_path / "runs").exists()


def test_a_budget_needs_prices(cli):
    assert "cannot be enforced" in cli("run", "--budget", "5", config=re.sub("price.*", "", GOOD)).stderr


def test_a_missing_engine_is_named(cli, tmp_path):
    result = cli("run", config=GOOD + f'[sandbox]\ndocker_host = "unix://{tmp_path}/none.sock"')
    assert (result.exit_code, "Docker is not available" in result.stderr) == (1, True)


def test_init_writes_the_shipped_config_and_never_replaces_one(cli, tmp_path):
    assert cli("init").exit_code == 0
    assert (tmp_path / "config.toml").read_bytes() == packaged_config().read_bytes()
    assert cli("init", config="# mine").exit_code == 2
    assert (tmp_path / "config.toml").read_text() == "# mine"


def test_the_shipped_config_has_limits_and_its_commented_examples_are_valid():
    text = packaged_config().read_text()
    assert Config.load(packaged_config()).check_prices() == []
    assert {"daily_usd", "candidate_usd"} <= set(tomllib.loads(text)["limits"])
    uncommented = re.sub(r"^# (\[\w+(\.\w+)?\]$|\w+ = )", r"\1", text, flags=re.MULTILINE)
    assert set(Config.model_validate(tomllib.loads(uncommented)).models) == {
        "pro",
        "flash",
        "glm",
        "kimi",
        "local",
    }


def test_a_config_saved_by_notepad_reads_the_same(tmp_path):
    (tmp_path / "a").write_text(GOOD)
    (tmp_path / "b").write_text(GOOD, encoding="utf-8-sig", newline="\r\n")
    assert Config.load(tmp_path / "a") == Config.load(tmp_path / "b")


def test_doctor_calls_each_model_and_says_how_to_mend_a_problem(cli):
    with provider_thread(
        lambda request: error(401) if request["model"] == "weak" else small_world(request)
    ) as server:
        result = cli("doctor", "--json", config=config_text(server.url))
    checks = {check["check"]: check for check in json_lines(result.stdout)}
    assert result.exit_code == 1
    assert {name for name, check in checks.items() if check["status"] == "ok"} == {
        *("config", "disk", "engine", "base image", "search", "model strong")
    }
    assert "Check [models.weak], its key" in checks["model weak"]["message"]


def test_steering_needs_a_daemon_but_a_clue_can_wait_for_one(cli, tmp_path):
    assert "no daemon is running" in cli("pause").stderr
    assert "Queued as repair-a-database" in cli("add", "Repair a database").stdout
    assert len(list((tmp_path / "runs/main/inbox").glob("*.json"))) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["add", "config.toml"], "run --clues"),
        (["add", "old ciphers", "--domain", "securty"], "there is no domain 'securty'"),
        (["run", "--budget", "nan"], "not an amount"),
        (["export", "--format", "sft", "--out", "sft.parquet"], "no format writes a .parquet"),
        (["status", "--dir", "runs"], "such as runs/old"),
    ],
)
def test_a_likely_slip_is_refused_by_name(cli, tmp_path, arguments, cause):
    (tmp_path / "runs/old").mkdir(parents=True)
    create_log(tmp_path / "runs/old/events.sqlite")
    result = cli(*arguments, config=GOOD)
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    assert cli(command, "--help").stdout.startswith(f"Usage: main {command}")
