"""A Harbor agent that runs the benchmark's commands with no model, and records how long they took."""

import os
import time

from harbor.agents.nop import NopAgent


class Commands(NopAgent):
    async def run(self, instruction, environment, context):
        commands = os.environ["BENCHMARK_COMMANDS"].splitlines()
        started = time.perf_counter()
        for command in commands:
            await environment.exec(command)
        (self.logs_dir / "seconds-per-command").write_text(
            str((time.perf_counter() - started) / len(commands))
        )
