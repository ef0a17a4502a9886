from dataclasses import dataclass, field

import anyio
import pytest


@dataclass
class Recorder:
    """A journal, and a model's Health, that keep what they are told."""

    messages: list = field(default_factory=list)
    usages: list = field(default_factory=list)
    health: list = field(default_factory=list)

    def message(self, message):
        self.messages.append(message)

    async def spent(self, model, usage):
        self.usages.append(usage)

    async def before_call(self):
        pass

    async def wait(self, seconds):
        await anyio.sleep(0.01)

    def throttled(self, model, concurrency, configured):
        self.health.append(concurrency)

    def down(self, model, cause):
        self.health.append(f"down: {cause}")

    def up(self, model):
        self.health.append("up")

    @property
    def outputs(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]


@pytest.fixture
def journal():
    return Recorder()
