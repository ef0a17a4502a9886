class UsageError(Exception):
    """A bad argument, setting or input file. The message names it. Commands exit with status 2."""


class WorkFailed(Exception):
    """The work could not go on. The message gives the cause. Commands exit with status 1."""
