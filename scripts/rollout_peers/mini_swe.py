"""The benchmark's rollouts in mini-swe-agent's Docker environment, with no model. Prints seconds per command."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from minisweagent.environments.docker import DockerEnvironment

image, tests, count = sys.argv[1:]
commands = os.environ["BENCHMARK_COMMANDS"].splitlines()


def rollout(_):
    environment = DockerEnvironment(image=image, cwd="/app", run_args=["--network", "none"], timeout=600)
    try:
        started = time.perf_counter()
        for command in commands:
            environment.execute({"command": command})
        seconds = (time.perf_counter() - started) / len(commands)
        subprocess.run(["docker", "cp", "-q", tests, f"{environment.container_id}:/tests"], check=True)
        graded = "mkdir -p /logs/verifier; bash /tests/test.sh >/dev/null; cat /logs/verifier/reward.txt"
        assert environment.execute({"command": graded})["output"].strip() == "1"
        return seconds
    finally:
        subprocess.run(["docker", "rm", "-f", environment.container_id], check=True, capture_output=True)
        environment.container_id = None


with ThreadPoolExecutor(int(count)) as pool:
    print(max(pool.map(rollout, range(int(count)))))
