"""Viewers of a run. They only read the log, so none can slow or harm a daemon."""
