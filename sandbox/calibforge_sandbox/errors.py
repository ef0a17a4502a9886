"""Who is to blame: the task, or the infrastructure under it."""


class TaskError(Exception):
    """The task itself is unusable. Trying again cannot help."""


class BuildFailed(TaskError):
    """A Dockerfile step failed. The message ends with the build log."""


class SandboxError(Exception):
    """The infrastructure failed. Never a verdict on a task or a solver."""


class EngineUnavailable(SandboxError):
    """Nothing can run until the engine is back or its disk has room."""
