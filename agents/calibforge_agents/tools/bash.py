from typing import Never

from pydantic import BaseModel, Field

from calibforge_agents.tools.base import Tool
from calibforge_sandbox.shell import Result, Shell

DEFAULT_SECONDS = 180
MAX_SECONDS = 600


class Bash(BaseModel):
    """Run a bash command in a persistent shell: the working directory, variables and functions carry
    over. There is no terminal and stdin is empty, so avoid interactive programs. Start a long-running
    process with `&` and send its output to a file. Output past 32,000 characters keeps both ends.
    """

    command: str = Field(description="The command. It may span several lines.")
    timeout: float | None = Field(
        None, description=f"Seconds before it is killed. Default {DEFAULT_SECONDS}, at most {MAX_SECONDS}."
    )

    @property
    def seconds(self) -> float:
        return min(self.timeout, MAX_SECONDS) if self.timeout and self.timeout > 0 else DEFAULT_SECONDS


def describe(result: Result, seconds: float) -> str:
    if result.timed_out:
        status = f"[timed out after {round(seconds, 1):g} s and was killed]"
    elif result.exit_code:
        status = f"[exit code {result.exit_code}]"
    else:
        return result.output or "[no output]"
    return f"{result.output.removesuffix(chr(10))}\n{status}".lstrip("\n")


def bash_tool(shell: Shell) -> Tool[Bash, Never]:
    async def execute(call: Bash, seconds_left: float) -> str:
        seconds = min(call.seconds, seconds_left)
        return describe(await shell.run(call.command, seconds, remember=True), seconds)

    return Tool("execute_bash", Bash, execute)
